"""Data frames, lazy frames and Arrow streams as tables, labels and pairs."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from battleship.clients import InvalidInput
from battleship.clients.messages.upload import load_table
from battleship.clients.tables.columns import TypedColumn

CONVERTERS = {
    "arrow": lambda table: table,
    "batch": lambda table: table.to_batches()[0],
    "stream": lambda table: table.to_reader(max_chunksize=1),
    "pandas": lambda table: table.to_pandas(),
    "pandas_arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": lambda table: duckdb.connect(config={"threads": 1}).from_arrow(table),
}
WAREHOUSE_COLUMNS = {
    "id": (pa.array([101, None]), "101"),
    "name": (pa.array(["Zoë", None], pa.string_view()), "Zoë"),
    "city": (pa.array(["Ulm", None]).dictionary_encode(), "Ulm"),
    "amount": (pa.array([Decimal("19.90"), None], pa.decimal128(9, 2)), "19.90"),
    "weight": (pa.array([19.99, float("nan")], pa.float32()), "19.99"),
    "active": (pa.array([True, None]), "True"),
    "born": (pa.array([date(1990, 2, 3), None]), "1990-02-03"),
    "seen": (
        pa.array([datetime(2020, 1, 2, 3, 4), None], pa.timestamp("ns")),
        "2020-01-02 03:04:00",
    ),
    "digest": (pa.array([b"\x00\xff", None]), "00ff"),
    "tags": (pa.array([["a", "b"], None]), '["a", "b"]'),
    "nothing": (pa.nulls(2), ""),
}


@pytest.mark.parametrize("library", [*CONVERTERS, "parquet"])
def test_every_library_gives_the_same_text(library, tmp_path):
    columns = {name: column for name, (column, _) in WAREHOUSE_COLUMNS.items()}
    table = pa.table(columns | {"address": [{"zip": "01234"}, None]})
    parquet.write_table(table, path := tmp_path / "table.parquet")
    actual = load_table(path if library == "parquet" else CONVERTERS[library](table), None)
    expected = {name: [text, ""] for name, (_, text) in WAREHOUSE_COLUMNS.items()}
    assert list(actual.items()) == [*expected.items(), ("address.zip", ["01234", ""])]
    assert all(isinstance(actual[name], TypedColumn) for name in ("id", "amount", "born"))
    assert not isinstance(actual["name"], TypedColumn)


def test_types_that_only_some_libraries_have():
    key, time = UUID(int=7), datetime(2020, 1, 2, 3, tzinfo=UTC)
    sources = [
        (pa.table({"value": pa.array([key.bytes], pa.uuid())}), str(key)),
        (pd.DataFrame({"value": [key]}), str(key)),
        (duckdb.sql(f"select '{key}'::uuid as value"), str(key)),
        (duckdb.sql("select interval 3 day as value"), "3 days, 0:00:00"),
        (pl.DataFrame({"value": [time]}), "2020-01-02 03:00:00+00:00"),
        (pl.DataFrame({"value": pl.Series([2**100], dtype=pl.Int128)}), str(2**100)),
        (pl.DataFrame({"value": pl.Series(["a"], dtype=pl.Categorical)}), "a"),
        (pl.DataFrame({"value": pl.Series([key], dtype=pl.Object)}), str(key)),
        (pd.DataFrame({"value": [pd.Period("2020-01")]}), "2020-01"),
        (pd.DataFrame({"value": pd.arrays.SparseArray([1.5])}), "1.5"),
    ]
    assert [load_table(source, None) for source, _ in sources] == [
        {"value": [text]} for _, text in sources
    ]
    mixed = pd.DataFrame({0: [1, "A1", 2.5, None]}, index=[9, 4, 7, 1])
    assert load_table(mixed, None) == {"0": ["1", "A1", "2.5", ""]}


@pytest.mark.parametrize(
    ("create_source", "message"),
    [
        (lambda: pd.DataFrame([[1, 2]], columns=["a", "a"]), "'a'"),
        (lambda: pl.LazyFrame({"a": [1]}).select("missing"), "LazyFrame cannot be read.*missing"),
        (lambda: duckdb.sql("select x::int from (values ('a')) t(x)"), "cannot be read.*convert"),
        (duckdb.connect, "this DuckDBPyConnection is not"),
    ],
)
def test_an_unreadable_source_is_refused(create_source, message):
    with pytest.raises(InvalidInput, match=message):
        load_table(create_source(), None)


@pytest.mark.parametrize("library", ["stream", "pandas", "lazy", "duckdb"])
def test_every_method_takes_frames(client, library):
    def create_frame(**columns):
        return CONVERTERS[library](pa.table(columns))

    names = ["red lamp", "red lamp", "oak desk", "oak desks", "steel sink"]
    session = client.start_session(
        create_frame(id=[1, 2, 3, 4, 5], name=names),
        pairs=create_frame(a=[1, 3, 1], b=[2, 4, 5]),
        labels=create_frame(label=[True, None], right_id=[2, 4], left_id=[1, 3], note=["x", "y"]),
    )
    assert session.submit_labels(create_frame(a=[1], b=[5], answer=[0])) == 2
    assert session.import_labels(create_frame(left_id=[3], right_id=[4], label=["match"])) == 3
    predictions = session.predict(create_frame(left_id=[1.0, 1.0], right_id=[2, 5]))
    assert [(p.source, p.is_match) for p in predictions] == [("label", True), ("label", False)]
    [inline] = session.predict(create_frame(left_name=["oak"], right_name=["oak"]))
    assert inline.source == "pair_score"
    assert session.look_up_many(create_frame(name=["steel sink"]))[0][0].id == "5"
    assert session.evaluate(create_frame(id=[1, 2, 3, 4, 5], entity=list("aabbc"))).pairs.f1 == 1
    assert session.withdraw_labels(create_frame(left_id=[1], right_id=[5])) == 2
    assert session.add_records(create_frame(id=[6, 7], name=["mug", "jug"])).added == 2
    assert session.update_records(create_frame(id=[6], name=["cup"])).updated == 1
    assert session.remove_records(create_frame(id=[6], name=["cup"])).removed == 1
    assert session.remove_records(pa.array([7.0])).removed == 1
    session.delete()


def test_a_frame_may_name_its_sides_after_the_id_column(client):
    table = {"sku": ["a", "b"], "name": ["red lamp", "oak desk"]}
    session = client.start_session(table, id_column="sku", labels=[("a", "b", True)])
    assert session.predict(pa.table({"left_sku": ["a"], "right_sku": ["b"]}))[0].source == "label"
    session.delete()


def test_the_client_imports_no_frame_library_for_lists():
    code = """
import sys
from battleship.clients import Client
from battleship.clients.cli.commands import results
from battleship.clients.messages.upload import load_table
load_table([{"a": 1}], None)
assert not {"narwhals", "numpy", "pandas", "pyarrow"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_postgresql_numeric_column_from_adbc_is_typed():
    texts = pa.array(["19.90", None, "nan"])
    column = pa.ExtensionArray.from_storage(pa.opaque(pa.string(), "numeric", "PostgreSQL"), texts)
    values = load_table(pa.table({"price": column}), None)["price"]
    assert (values, type(values)) == (["19.90", "", ""], TypedColumn)
