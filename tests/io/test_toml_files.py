"""The keys that lead to a mistake are written as in TOML."""

import pytest

from dirconv_xr.io import toml_files
from dirconv_xr.values.errors import BadValueError

DOCUMENT = """\
"quoted key" = { a = 1 }
[[rows]]
a = 2
[[rows]]
a = 3
"""


def message(tmp_path, error, keys=()):
    (tmp_path / "a.toml").write_text(DOCUMENT)
    error.keys = keys
    with pytest.raises(type(error)) as caught, toml_files.reading(tmp_path / "a.toml"):
        raise error
    return str(caught.value)


@pytest.mark.parametrize(
    ("keys", "ending"),
    [
        (("quoted key", "a"), 'a.toml, at "quoted key".a: no'),
        (("rows", 1, "a"), "a.toml, at rows[1].a: no"),
        (("rows", 1, "absent", "keys"), "a.toml, at rows[1]: no"),
        (("rows", 2), "a.toml, at rows: no"),
        (("absent",), "a.toml: no"),
    ],
)
def test_a_mistake_gets_the_keys_that_the_file_has(tmp_path, keys, ending):
    assert message(tmp_path, BadValueError("no"), keys).endswith(ending)


def test_a_bug_is_not_blamed_on_the_file(tmp_path):
    assert message(tmp_path, ValueError("a bug")) == "a bug"


@pytest.mark.parametrize(("item", "count"), [('"sphere"', 100_001), ('{ kind = "ball" }', 50_001)])
def test_too_many_tables_and_names_are_refused_before_any_is_read(tmp_path, item, count):
    (tmp_path / "a.toml").write_text(f"distribution = [{f'{item},' * count}]")
    refused = pytest.raises(ValueError, match="tables and names, and the limit is 100,000")
    with refused, toml_files.reading(tmp_path / "a.toml"):
        pass


def test_numbers_do_not_count_as_tables_or_names(tmp_path):
    (tmp_path / "a.toml").write_text(f"seed = {list(range(100_001))}")
    with toml_files.reading(tmp_path / "a.toml") as data:
        assert len(data["seed"]) == 100_001
