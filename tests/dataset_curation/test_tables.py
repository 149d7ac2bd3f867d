import csv
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dataset_curation.errors import UserError
from dataset_curation.tables import read_table, write_rows

PLAIN = "file,Ambient (°C)\na b.tif,21.5\né.tif,-3\n"


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r").encode(),
        "Study,,,,,\n#,file,ambient,T (a),T (b),\n1,a b.tif,21.5,,,note\n2,é.tif,-3,,,\n".encode(),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "sep=;\nFILE ;ambient;;\n\na b.tif; 21,5 ;;\ne\u0301.tif;\u22123;;\n;;;\n".encode(),
        '# rooms\n"file","ambient"\n"a b.tif","21,5 °C"\n"é.tif","-3"'.encode(),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    rows = read_table(tmp_path / "t.csv").rows
    found = [(row.text("file"), row.number("ambient")) for row in rows]
    assert found == [("a b.tif", 21.5), ("é.tif", -3)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"PK\3\4", "workbook"),
        (b"file,ambient\na,21,5\n", "line 2 has more cells"),
        (b"file,ambient,Ambient\na,1,2", "two columns"),
        (b'file,ambient\n"a,21\n', "not CSV"),
        (b"file,ambient\na,warm\n", "'warm'"),
        (b"file,ambient\na,1e999\n", "plain number"),
        (PLAIN.encode("cp1252"), "line 3 is not UTF-8"),
    ],
)
def test_a_table_that_is_unclear_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(UserError, match=cause):
        table = read_table(tmp_path / "t.csv")
        [(row.text("file"), row.number(table.require("ambient"))) for row in table.rows]


@given(st.text("=+-@'\",;a1 ", min_size=1, max_size=8).map(str.strip).filter(bool))
def test_text_stays_text_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_rows(path, [{"name": text, "value": -1.5, "gap": math.nan}])
    with path.open(newline="") as file:
        _, (name, value, gap) = csv.reader(file)
    assert name[0] not in "=+-@"
    assert (value, gap) == ("-1.5", "")
    assert read_table(path).rows[0].text("name") == text
