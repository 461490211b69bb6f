"""Results as Arrow tables, data frames, Parquet, JSON Lines and HTML."""

import csv
import json
import pickle
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

ROWS = [
    {"id": "=1", "name": "Ann Lee <b>", "phone": "+16175550101", "table": "007"},
    {"id": "=2", "name": "Ann Lee <b>", "phone": "+16175550101", "table": ""},
    {"id": "=3", "name": "Bob Roy", "phone": "+13035550142", "table": "x" * 5000},
    {"id": "=4", "name": "Bob Ray", "phone": "+13035550143", "table": "2"},
]


@pytest.fixture(scope="module")
def people(client):
    session = client.start_session(ROWS, labels=[("=1", "=2", True), ("=3", "=4", False)])
    yield session
    session.delete()


def test_every_result_has_the_same_schema_when_empty(client, people):
    batch = people.next_batch(1)
    batch.release()
    results = [
        batch,
        people.matches(values=True),
        people.clusters(values=True),
        people.unmatched(values=True),
        people.merged_records(),
        people.labels(values=True),
        people.labels_with_diffs(),
        people.conflicts(),
        people.suspect_labels(),
        people.predict([("=1", "=3")], explain=True),
        people.look_up(ROWS[0]),
        people.look_up_many(ROWS),
        people.sample(2),
        people.vectors(),
        people.model_versions(),
        people.evaluate([("=3", "=4")]).mistakes,
    ]
    for result in results:
        assert isinstance(result, list)
        table, empty = result.to_arrow(), result[:0].to_arrow()
        assert len(table) >= len(result)
        assert (len(empty), empty.schema) == (0, table.schema)
        assert result.to_pandas().shape == result.to_polars().shape == table.shape
        assert pickle.loads(pickle.dumps(result[:])).to_arrow() == table
    assert people.merged_records(min_size=9).to_arrow().schema == results[4].to_arrow().schema
    assert people.id in client.sessions().to_arrow()["id"].to_pylist()


def test_flat_tables_keep_values_as_typed(people):
    assert people.clusters(values=True).to_arrow().drop_columns("cluster_id").to_pylist()[:2] == [
        {
            "table": "left",
            "id": row["id"],
            "name": row["name"],
            "phone": row["phone"],
            "table_": code,
        }
        for row, code in zip(ROWS, ["007", None], strict=False)
    ]
    master_ids = people.master_ids()
    assert master_ids["left", "=2"] == ("left", "=1")
    assert master_ids.to_arrow()["master_id"].to_pylist() == ["=1", "=1", "=3", "=4"]


def test_a_summary_is_one_row(people):
    [row] = people.evaluate([("=1", "=2")]).to_arrow().to_pylist()
    assert (row["gold_kind"], row["pairs_f1"]) == ("matches", 1)
    status = people.status(estimate=False).to_arrow()
    assert (status["label_count"].to_pylist(), status["estimate_f1"].to_pylist()) == ([2], [None])
    assert status["estimate_f1"].type == pa.float64()
    assert people.sync_records(ROWS[1:], dry_run=True).to_pandas()["removed"].tolist() == [1]


def test_an_iterator_converts_its_remaining_pairs(people):
    expected = people.matches(candidates=True, values=True).to_arrow()
    assert people.iter_matches(candidates=True, values=True).to_arrow() == expected
    pairs = people.iter_matches(candidates=True, values=True)
    next(pairs)
    assert pairs.to_arrow() == expected[1:]


def test_results_are_inputs(people):
    labels = people.labels()
    assert people.submit_labels(labels) == people.submit_labels(labels.to_polars()) == 2
    assert people.evaluate(labels).pairs.f1 == 1
    assert people.predict(labels) == people.predict(labels.to_pandas())


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            ["export", what, "--values"]
            for what in ("matches", "clusters", "master-ids", "merged", "labels", "suspects")
        ),
        ["predict", "pairs.csv"],
        ["look-up", "new.csv"],
    ],
    ids=" ".join,
)
def test_formats_have_the_same_rows_and_replace_earlier_outputs(battleship, people, arguments):
    Path("pairs.csv").write_text("left_id,right_id\n=1,=2\n")
    Path("new.csv").write_text("name\nAnn Lee\n")
    command, *options = arguments
    for name in ["out.parquet", "out.jsonl", "out.json"] * 2 + ["out.csv"]:
        result = battleship(command, people.id, *options, "-o", name)
        assert result.status == 0, result.err
    table = parquet.read_table("out.parquet")
    lines = Path("out.jsonl").read_text().splitlines()
    assert (
        table.to_pylist()
        == list(map(json.loads, lines))
        == json.loads(Path("out.json").read_text())
    )
    header, *rows = csv.reader(Path("out.csv").read_text().splitlines())
    assert (header, len(rows)) == (table.column_names, len(table))
    assert not any("\"'" in line for line in lines)
    types = {"probability": pa.float64(), "is_match": pa.bool_(), "record_count": pa.int64()}
    assert all(field.type == types.get(field.name, field.type) for field in table.schema)


@pytest.mark.parametrize("name", ["labels.parquet", "labels.jsonl", "labels.parquet.gz"])
def test_labels_round_trip_and_are_not_replaced_by_results(battleship, people, name):
    assert battleship("export", people.id, "labels", "-o", name).status == 0
    assert "Imported 2 labels" in battleship("import-labels", people.id, name).err
    assert "contains labels" in battleship("export", people.id, "-o", name).err


def test_a_parquet_input_is_not_replaced(battleship, people):
    parquet.write_table(pa.Table.from_pylist(ROWS), "people.parquet")
    assert "session's tables" in battleship("export", people.id, "-o", "people.parquet").err


def test_html_is_escaped_and_bounded(people):
    html = people.look_up_many(ROWS * 25)._repr_html_()
    assert "Ann Lee &lt;b&gt;" in html
    assert "<b>" not in html
    assert "100 in total" in html
    assert len(html) < 6000
    assert "<td>name</td><td>Ann Lee &lt;b&gt;</td>" in people.labels(values=True)[0]._repr_html_()
    assert "<td>label_count</td><td>2</td>" in people.status(estimate=False)._repr_html_()
    assert "<td>pairs.f1</td><td>1.0000</td>" in people.evaluate([("=1", "=2")])._repr_html_()
