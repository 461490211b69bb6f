"""Compressed files, workbooks with several sheets, and Parquet's types."""

import gzip
import subprocess
import sys
import uuid
from datetime import datetime

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from battleship.clients import InvalidInput
from battleship.clients.tables import file_io
from battleship.clients.tables.frames import read_frame
from battleship.clients.tables.naming import name_tables
from battleship.clients.tables.reader import read_table
from battleship.offline.data_sets import DataSet

CONTENTS = {
    "t.csv.gz": "id,name\n1,Zoë\n".encode("cp1252"),
    "t.TSV.GZ": "id\tname\n1\tZoë\n".encode("utf-16"),
    "t.jsonl.gz": '{"id": 1, "name": "Zoë"}\n'.encode(),
}


@pytest.mark.parametrize("name", CONTENTS)
def test_gzip_files_are_read(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CONTENTS[name]))
    assert read_table(tmp_path / name) == {"id": ["1"], "name": ["Zoë"]}
    assert name_tables([name, "a.csv", "b.csv"]) == ["t", "a", "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv.gz", b"id,name\n", "cannot be read as gzip"),
        ("t.csv.gz", gzip.compress(b"id,name\n", mtime=0)[:-9], "cannot be read as gzip"),
        ("t.csv.gz", gzip.compress(b"a" * 600, mtime=0) * 2, "more than the limit of 1,000 bytes"),
        ("t.tar.gz", b"", "Unpack it first"),
        ("t.xlsx", b"", "the file is empty"),
    ],
    ids=["plain", "truncated", "too large", "tar", "empty workbook"],
)
def test_an_unreadable_file_is_refused_with_the_cause(
    tmp_path, monkeypatch, name, content, message
):
    monkeypatch.setattr(file_io, "MAX_DECOMPRESSED_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InvalidInput, match=message):
        read_table(tmp_path / name)


@pytest.mark.parametrize(("other_sheet", "name_count"), [("About", 1), ("Sheet2", 9)])
def test_a_single_column_sheet_is_not_skipped_for_key_value_rows(tmp_path, other_sheet, name_count):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Names").write_column(0, 0, ["name", *["Ann"] * name_count])
        about = book.add_worksheet(other_sheet)
        for row, cells in enumerate([["Author", "Sales"], ["Version", 2], ["Status", "draft"]]):
            about.write_row(row, 0, cells)
    with pytest.raises(InvalidInput, match=f"several sheets: Names, {other_sheet}. Name one"):
        read_table(tmp_path / "t.xlsx")


def test_binary_values_are_hexadecimal_unless_they_are_text(tmp_path):
    key = uuid.UUID(int=2**127 + 27)
    columns = {
        "uuid": [key.bytes, None],
        "integer": [(27).to_bytes(4), (65).to_bytes(4)],
        "fixed": pa.array([b"ABCD", None], pa.binary(4)),
        "name": ["Zoë".encode(), b"two\nlines"],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet") == {
        "uuid": [key.hex, ""],
        "integer": ["0000001b", "00000041"],
        "fixed": ["41424344", ""],
        "name": ["Zoë", "two\nlines"],
    }


def test_int96_timestamps_do_not_wrap_around(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31), datetime(1600, 1, 2, 3, 4)]})
    path = tmp_path / "t.parquet"
    parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    expected = {"until": ["9999-12-31", "1600-01-02 03:04:00"]}
    assert read_table(path) == DataSet.open(path).read_texts(range(2), ["until"]) == expected


def test_nanoseconds_and_float32_are_read_without_pandas(tmp_path):
    hour = 3600 * 10**9 + 1
    columns = {
        "time": pa.array([hour], pa.time64("ns")),
        "duration": pa.array([hour], pa.duration("ns")),
        "times": pa.array([[hour]], pa.large_list(pa.timestamp("ns"))),
        "prices": pa.array([[19.99, None]], pa.list_(pa.float32())),
        "vector": pa.array([[0.1, 0.2]], pa.list_(pa.float32(), 2)),
        "items": pa.array([[{"price": 19.99}]], pa.list_(pa.struct({"price": pa.float32()}))),
        "sizes": pa.array([[("width", 0.1)]], pa.map_(pa.string(), pa.float32())),
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    code = (
        "import pathlib, sys; sys.modules['pandas'] = None\n"
        "from battleship.clients.tables.reader import read_table\n"
        "print(*(cells[0] for cells in read_table(pathlib.Path(sys.argv[1])).values()), sep='|')"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "t.parquet"], text=True
    )
    assert output.strip().split("|") == [
        "01:00:00",
        "1:00:00",
        '["1970-01-01 01:00:00"]',
        '["19.99"]',
        '["0.1", "0.2"]',
        '["19.99"]',
        '["width 0.1"]',
    ]


@pytest.mark.parametrize("dtype", ["float32", "Float32"])
def test_float32_in_a_data_frame_keeps_its_digits(dtype):
    frame = pd.DataFrame({"price": pd.Series([19.99, None, 16777216, 3.4028235e38], dtype=dtype)})
    assert read_frame(frame) == {"price": ["19.99", "", "16777216", "3.4028235e+38"]}
