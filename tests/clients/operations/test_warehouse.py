"""Typed merged records, sessions by name, and reads that take a batch's pair or a decision."""

from datetime import date

import pytest
from pyarrow import parquet

from battleship.clients import InvalidInput, NotFound
from battleship.v1 import results_pb2
from battleship.v1 import selection_service_pb2 as api

STAFF = {
    "id": ["s1", "s2", "s3"],
    "given": ["Maria", "Tadeusz", "Helen"],
    "family": ["Okafor", "Nowak", "Brandt"],
    "hired": ["2011-05-23", "2015-10-02", "2019-01-17"],
    "salary": ["52000.50", "61000", ""],
    "mobile": ["999-999-9999", "+44 7700 900123", ""],
}
PAYROLL = {
    "id": ["p1", "p2", "p3"],
    "employee": ["Maria Okafor", "Tadeusz Nowak", "Yuki Sato"],
    "hired": ["23.05.2011", "02.10.2015", "04.03.2020"],
    "salary": ["52.000,50", "61.000,00", "48.250,75"],
    "mobile": ["+44 7700 900456", "+44 7700 900123", "+44 7700 900789"],
}


def test_merged_records_load_with_their_types(client, battleship):
    session = client.start_session(STAFF, PAYROLL, labels=[("s1", "p1", True), ("s2", "p2", True)])
    assert battleship("export", session.id, "merged", "-o", "merged.parquet").status == 0
    table = parquet.read_table("merged.parquet")
    assert table == session.merged_records().to_arrow()
    assert table.select(["given", "employee", "hired", "salary", "mobile"]).to_pydict() == {
        "given": ["Maria", "Tadeusz", "Helen", None],
        "employee": ["Maria Okafor", "Tadeusz Nowak", None, "Yuki Sato"],
        "hired": [date(2011, 5, 23), date(2015, 10, 2), date(2019, 1, 17), date(2020, 3, 4)],
        "salary": [52000.5, 61000, None, 48250.75],
        "mobile": ["+44 7700 900456", "+44 7700 900123", None, "+44 7700 900789"],
    }
    assert "04.03.2020" in session.clusters(values=True).to_arrow()["hired"].to_pylist()
    grouped = {"survivorship": {"hired": {"group": "pay"}, "salary": {"group": "pay"}}}
    assert session.merged_records(decision=grouped).to_arrow()["salary"] == table["salary"]


def test_merged_records_keep_the_schema_of_an_earlier_export(client, battleship):
    rows = {"id": ["a", "b"], "name": ["harp", "gong"], "record_count": ["x", "y"]}
    session = client.start_session(rows | {"rate": ["2.5", "7"], "born": ["1990-01-31", "soon"]})
    export = ["export", session.id, "merged", "-o", "merged.parquet"]
    assert battleship(*export).status == 0
    schema = parquet.read_schema("merged.parquet")

    session.sync_records(rows | {"rate": ["3", "7"], "born": ["1990-01-31", ""]})
    assert session.merged_records().to_arrow().schema != schema
    assert battleship(*export, "--schema", "merged.parquet").status == 0
    table = parquet.read_table("merged.parquet")
    assert (table.schema, table["rate"].to_pylist()) == (schema, [3.0, 7.0])
    assert table["record_count_"].to_pylist() == ["x", "y"]
    assert session.merged_records(schema=schema).to_arrow() == table
    assert "missing.parquet" in battleship(*export, "--schema", "missing.parquet").err
    with pytest.raises(InvalidInput, match="not a dict"):
        session.merged_records(schema={"rate": "float"})
    session.delete()


def test_a_session_is_found_by_name_and_an_ambiguous_name_lists_the_ids(client):
    first = client.start_session(STAFF, name="staff by name")
    assert client.session("staff by name").id == first.id
    second = client.start_session(STAFF, name="staff by name")
    with pytest.raises(InvalidInput, match=f"{first.id}, {second.id}"):
        client.session("staff by name")
    with pytest.raises(NotFound, match="no such name"):
        client.session("no such name")
    first.delete()
    second.delete()


def test_evaluate_takes_a_decision(session, sample):
    for overrides in ({"threshold": 0.001}, {"decision": {"threshold": 0.999}}):
        found_count = session.evaluate(sample.matches, **overrides).pairs.found_count
        assert found_count == len(session.matches(**overrides)) != len(session.matches())
    with pytest.raises(InvalidInput, match="stable_marriage"):
        session.evaluate(sample.matches, decision={"matching": "best"})


def test_a_pair_of_a_batch_keeps_its_label_and_context(client, session):
    stub = client._connection.stub
    batch = stub.NextBatch(api.NextBatchRequest(session_id=session.id, size=4, include_diffs=True))
    labeled, _, edited, unknown = pairs = [scored.pair for scored in batch.pairs]
    session.submit_labels([(labeled.left.id, labeled.right.id, True)])
    edited.left.values["title"] += " 2"
    unknown.left.id = "new"
    response = stub.Predict(api.PredictRequest(session_id=session.id, pairs=pairs))
    sources = [results_pb2.Source.Name(prediction.source) for prediction in response.predictions]
    assert sources == ["SOURCE_LABEL", "SOURCE_CONTEXT", "SOURCE_PAIR_SCORE", "SOURCE_PAIR_SCORE"]
    assert [prediction.source for prediction in session.predict(session.next_batch(1))] == [
        "context"
    ]
