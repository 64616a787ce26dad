"""The line of a mistake, in every way that TOML has to write a key."""

import re
import tomllib

import pytest

from dirconv_xr.io import toml_files
from dirconv_xr.values.errors import BadValueError

# Each number is that of its own line.
DOCUMENT = '''\
first = 1  # first = 9
text = """
fake = 0
"""
dotted.one = 5
between = 6
dotted.two.three = 7
"quoted key" = { a = 8, b.c = 8, b.d = 8 }
list = [
    10,  # a comment
    # another
    { a = 12 }, [12,
    13],
]

[table.inner]
a = 17

[other]
a = 20
b.c = 21

[table]
a = 24

[[rows]]
a = 27

[[rows]]
a = 30

[rows.inner]
a = 33

[table.last]
a = 36
'''


def numbers(data, keys=()):
    if isinstance(data, int):
        yield keys, data
    elif not isinstance(data, str):
        for key, item in enumerate(data) if isinstance(data, list) else data.items():
            yield from numbers(item, (*keys, key))


def message(tmp_path, error, keys=(), text=DOCUMENT):
    (tmp_path / "a.toml").write_text(text)
    error.keys = keys
    with pytest.raises(type(error)) as caught, toml_files.reading(tmp_path / "a.toml"):
        raise error
    return str(caught.value)


TABLES = {
    ("text",): 2,
    ("dotted",): 5,
    ("dotted", "two"): 7,
    ("quoted key", "b"): 8,
    ("list",): 9,
    ("list", 1): 12,
    ("table",): 16,
    ("table", "last"): 35,
    ("rows",): 26,
    ("rows", 1): 29,
    ("other",): 19,
    ("other", "absent", "keys"): 19,
}


@pytest.mark.parametrize(
    ("keys", "line"), [*numbers(tomllib.loads(DOCUMENT)), *TABLES.items()], ids=str
)
def test_a_mistake_gets_its_line(tmp_path, keys, line):
    assert re.search(r"line (\d+),", message(tmp_path, BadValueError("no"), keys))[1] == str(line)


def test_the_key_path_is_spelt_as_in_toml(tmp_path):
    assert message(tmp_path, BadValueError("no"), ("quoted key", "a")).endswith(
        '"quoted key".a: no'
    )
    assert message(tmp_path, BadValueError("no"), ("rows", 1, "a")).endswith(" at rows[1].a: no")


def test_a_line_that_is_not_known_is_left_out(tmp_path):
    apart = "[[rows]]\na = 2\n[other]\na = 4\n[[rows]]\na = 6\n"
    found = message(tmp_path, BadValueError("no"), ("other", "a"), apart)
    assert re.search(r"a\.toml(, line 4)?, at other\.a: no", found)


def test_a_bug_is_not_blamed_on_the_file(tmp_path):
    assert message(tmp_path, ValueError("a bug")) == "a bug"
