import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from battleship.clients import InvalidInput
from battleship.clients.tables.columns import format_value
from battleship.clients.tables.frames import read_frame
from battleship.clients.tables.reader import read_table
from battleship.linkage.text.structured import split_members

ROWS = [["id", "name", "price"], [17, "Café kettle", 0.1 + 0.2], ["00123", "NA", None]]
TABLE = {"id": ["17", "00123"], "name": ["Café kettle", "NA"], "price": ["0.3", ""]}


@pytest.fixture
def write_workbook(tmp_path):
    def write(corner=(0, 0), **sheets):
        options = {"default_date_format": "dd/mm/yy"}
        with xlsxwriter.Workbook(tmp_path / "book.xlsx", options) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows, corner[0]):
                    sheet.write_row(number, corner[1], row)
        return tmp_path / "book.xlsx"

    return write


def test_a_sheet_is_read_as_typed_below_its_title(write_workbook):
    rows = [["Stock list"], [], ROWS[0], ROWS[1], [], ROWS[2]]
    path = write_workbook((2, 1), Notes=[["Made"], ["by hand"]], Stock=rows, Spare=[])
    assert read_table(path) == TABLE


def test_dates_and_long_numbers_in_a_sheet(write_workbook):
    cells = [date(1990, 2, 3), datetime(1990, 2, 3, 4, 5), 400638133393112, 1e16]
    assert read_table(write_workbook(A=[["value"], *([cell] for cell in cells)])) == {
        "value": ["1990-02-03", "1990-02-03 04:05:00", "400638133393112", "10000000000000000"]
    }


def test_one_of_several_sheets_must_be_named(write_workbook):
    path = write_workbook(Old=[["a", "a"], [1, 2]], New=ROWS)
    assert read_table(path.with_name("book.xlsx#new")) == TABLE
    for name, cause in [
        ("book.xlsx", "several sheets: Old, New. Name one, as in .*book.xlsx#Old"),
        ("book.xlsx#Old", "sheet 'Old', row 1: more than one column is named 'a'"),
        ("book.xlsx#Other", "no sheet 'Other'. It has: Old, New"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            read_table(path.with_name(name))


def test_parquet_values_are_read_as_typed(tmp_path):
    columns = {
        "id": [2**60 + 1, None],
        "price": pa.array([19.99, float("nan")], pa.float32()),
        "cost": [Decimal("0E-8"), None],
        "seen": pa.array([86_400 * 10**9 + 1, None], pa.timestamp("ns")),
        " actors ": [["Ford, Harrison", "Zoë"], []],
        "address": [{"city": "Ulm"}, None],
        "__index_level_0__": [4, 9],
    }
    parquet.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet") == {
        "id": ["1152921504606846977", ""],
        "price": ["19.99", ""],
        "cost": ["0.00000000", ""],
        "seen": ["1970-01-02", ""],
        "actors": ['["Ford, Harrison", "Zoë"]', ""],
        "address.city": ["Ulm", ""],
    }


@pytest.mark.parametrize("ids", [[1, 2, 3], [9, 2, 4], ["a", "b", "c"]])
def test_a_named_index_is_a_column(tmp_path, ids):
    frame = pd.DataFrame({"id": ids, "name": ["x", "y", "z"]}).set_index("id")
    frame.to_parquet(tmp_path / "t.parquet")
    expected = {"id": list(map(str, ids)), "name": ["x", "y", "z"]}
    assert read_table(tmp_path / "t.parquet") == read_frame(frame) == expected


@pytest.mark.parametrize(
    "column", [pa.array([-800_000], pa.date32()), pa.array([b"\xff"]).view(pa.string())]
)
def test_a_parquet_value_that_cannot_be_read_is_refused(tmp_path, column):
    parquet.write_table(pa.table({"seen": column}), tmp_path / "t.parquet")
    with pytest.raises(InvalidInput, match="cannot be read as Parquet"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("layout", ["{}\n\n{}\n", "[\n{},\n{}\n]"])
def test_json_keeps_digits_and_flattens_records(tmp_path, layout):
    first = '{"id": 1e5, "price": 1.50, "home": {"city": "Ulm"}, "cast": [{"a": "Li", "b": "Wu"}]}'
    second = '{"id": 12345678901234567890, "price": NaN, "home": null, "new": true}'
    (tmp_path / "t.jsonl").write_text(layout.format(first, second))
    assert read_table(tmp_path / "t.jsonl") == {
        "id": ["1e5", "12345678901234567890"],
        "price": ["1.50", ""],
        "home.city": ["Ulm", ""],
        "cast": ['["Li Wu"]', ""],
        "new": ["", "true"],
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "t.jsonl, line 2: Expecting value"),
        ("t.jsonl", '{"a": 1}\n[1, 2]\n', "line 2: a record is written"),
        ("t.jsonl", '{"a": 1}\n{"a": 1, "a": 2}\n', "line 2: the key 'a' is repeated"),
        ("t.jsonl", '{"a": "\\ud83d"}', "half of a character"),
        ("t.json", '{"data": [{"a": 1}, {"a": 2}]}', "wrapped in 'data'"),
        ("t.json", "[]", "empty"),
        ("t.xlsx", "a,b\n1,2\n", "cannot be read as a workbook"),
        ("t.parquet", "a,b\n1,2\n", "cannot be read as Parquet"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(InvalidInput, match=cause):
        read_table(tmp_path / name)


@settings(derandomize=True, max_examples=30)
@given(st.lists(st.text('a;,|"[é', min_size=1), min_size=1))
def test_a_list_arrives_as_the_set_of_its_members(values):
    assert (
        split_members(format_value(values))
        == split_members(format_value(np.array(values)))
        == values
    )


def test_commands_read_every_format(battleship, client, write_workbook, tmp_path):
    book = write_workbook(Stock=ROWS, Labels=[["left_id", "right_id", "label"], [17, 5, True]])
    parquet.write_table(pa.table({"id": [5], "name": ["cafe kettle"]}), tmp_path / "b.parquet")
    (tmp_path / "ask.jsonl").write_text(json.dumps({"left_id": 17, "right_id": 5}))
    session = battleship("start", f"{book}#Stock", "b.parquet").out.strip()
    assert "Imported 1 label" in battleship("import-labels", session, f"{book}#Labels").err
    assert battleship("predict", session, "ask.jsonl").rows[0]["source"] == "label"
    assert "is an input" in battleship("match", f"{book}#Stock", "-o", book).err
    assert "only read" in battleship("export", session, "-o", "new.xlsx").err
    client.session(session).delete()
