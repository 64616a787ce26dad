import numpy as np
import pandas as pd
import pytest

from dirconv_xr.io import training_csv
from dirconv_xr.problem.training_set import TrainingSet

CLEAN = TrainingSet([[0.5, -2], [1.25, 3], [-1000, 4]], [1, -1, 1])


def read(tmp_path, text, encoding="utf-8", **keys):
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    table = {"kind": "training_set", "path": "data.csv", "label": "y"} | keys
    return training_csv.with_sets_read(table, tmp_path)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("a,b,y\n0.5,-2,1\n1.25,3,-1\n-1000,4,1\n", "utf-8"),
        ("y,a,b\r\n+1,0.5,-2\r\n-1,1.25,3\r\n+1,-1e3,4", "utf-8-sig"),
        ("a\tb\tY\n0.5\t-2\tTRUE\n1.25\t3\tFALSE\n-1000\t4\tTrue\n", "utf-16"),
        ("Runs of y;;\n\na;b;y\n0,5;−2;yes\n;;\n1,25;3;no\n-1000;4;yes\n", "utf-8"),
        ('"","a","b","y"\n"1",0.5,-2,"b"\n"2",1.25,3,"a"\n"3",-1000,4,"b"\n', "utf-8"),
        ("a, b, y,\n0.5, -2, 1,\n# checked\n1.25, 3, 0,\n-1000, 4, 1.0,\n\n", "utf-8"),
        (",a,b,y\n0,0.5,-2,y\n1,1.25,3,n\n2,-1000,4,y\n", "utf-8"),
        ("Label,y,\na,b,y\n0.5,-2,y\n1.25,3,n\n-1000,4,y\n", "utf-8"),
        ("# a b y\n0.5  -2 1\n1.25 3 0\n-1000 4 1\n", "utf-8"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == CLEAN


def test_pandas_round_trip_keeps_every_digit(tmp_path):
    inputs = np.random.default_rng(0).standard_normal((50, 3))
    labels = np.resize(["0", "1", "a", "b"], 50)
    text = pd.DataFrame(inputs).assign(y=labels).to_csv()
    assert read(tmp_path, text) == TrainingSet(inputs, labels)


def test_features_choose_the_columns(tmp_path):
    text = "id,b,note,a,y\n1,-2,x,0.5,1\n2,3,,1.25,0\n3,4,z,-1000,1\n"
    assert read(tmp_path, text, features=["a", "b"]) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b,y\n", "no rows"),
        ("a,b,label\n1,2,0\n", "unknown column in the header 'y'"),
        ("a,a,y\n1,2,0\n", "'a' twice"),
        ("id,a,b,y\n1,1,2,0\n", "'id' may only number the rows"),
        ("a,,b,y\n1,1,2,0\n", "column 2 has no heading"),
        ("a,b,y\n1,2,0\n1,5,2,1\n", "row 3 has 4 cells"),
        ("a,b,y\n1,2,0\n\n1,,1\n", "missing value .* row 4, column 'b'"),
        ("a,b,y\n1,2,0\n1,2 cm,1\n", "column 'b' has '2 cm' in row 3"),
        ("a,b,y\n1,2,0\n1,3,?\n", "no label in row 3"),
        ("a,b,y\n1,2,0\n1,3,1\n1,3,l\n", "row 4 has 'l'"),
        ("a,b,y\n1,2,no\n1,3,yes\n1,4,Yes\n", "row 4 has the label 'Yes'"),
        ("a,b,y\n1,2,no\n1,3,yes\n2,5,Total\n", "row 4 is labelled 'Total'"),
        ('a,b,y\n"1,234",2,0\n1,3,1\n', "'1,234' in row 2 may have a separator of thousands"),
        ("a,b,y\n" + "".join(f"1,2,{age}\n" for age in range(20, 40)) * 3, "may be a quantity"),
        ("a;b;y\n1.234;2;0\n1;3;1\n", "'1.234' in row 2 may have"),
        ("a;b;y\n1.234;2,5;0\n1;3;1\n", "beside '2,5'"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises((ValueError, TypeError), match=f"data.csv.*{message}"):
        read(tmp_path, text)


def test_an_unreadable_file_is_named(tmp_path):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(tmp_path, "é,b,y\n1,2,0\n", "cp1252")
    with pytest.raises(ValueError, match=r"other\.csv cannot be read"):
        read(tmp_path, "", path="other.csv")
