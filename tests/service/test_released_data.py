"""Data that release 0.1.0 stored opens whole, and its pinned models keep their pair scores."""

import base64
import gzip
import json
from pathlib import Path

import pytest

from battleship.clients import Client
from battleship.offline import load_model

FIXTURE_DIRECTORY = Path(__file__).parent / "stored" / "release-0.1.0"
DEBIAN_DIRECTORY = FIXTURE_DIRECTORY / "python-3.11.2"
SCORE_TOLERANCE = 1e-6


def read_expected(directory):
    return json.loads(gzip.decompress((directory / "expected.json.gz").read_bytes()))


def list_fixtures(suffix):
    """Each file's path with its expected values, for both Python versions."""
    return [
        pytest.param(path, expected, id=f"{directory.name}/{name}")
        for directory in (FIXTURE_DIRECTORY, DEBIAN_DIRECTORY)
        for name, expected in read_expected(directory).items()
        if (path := directory / f"{name}{suffix}").exists() or directory == FIXTURE_DIRECTORY
    ]


EXPECTED = read_expected(FIXTURE_DIRECTORY)


def assert_session_is_whole(session, expected):
    records = [
        [record.table, record.id, dict(record.values)]
        for cluster in session.clusters(values=True)
        for record in cluster
    ]
    assert sorted(records) == expected["records"]
    assert sorted(session.get_entity_ids()) == [tuple(record[:2]) for record in sorted(records)]

    labels = [
        [
            label.left_id,
            label.right_id,
            label.is_match,
            [[vote.labeler, vote.answer, vote.time.isoformat()] for vote in label.votes],
        ]
        for label in session.labels(history=True)
    ]
    assert labels == expected["labels"]

    pinned_versions = [str(model.version) for model in session.model_versions() if model.pinned]
    assert pinned_versions == list(expected["pinned_scores"])
    assert session.status().serving_version == expected["serving_version"]
    for version, expected_scores in expected["pinned_scores"].items():
        predictions = session.predict(get_pairs(expected), model_version=int(version))
        assert_scores_equal(predictions, expected_scores)

    # The newest model may be retrained by a later release, so a few matches may differ.
    matches = {(match.left_id, match.right_id) for match in session.matches()}
    expected_matches = set(map(tuple, expected["matches"]))
    assert len(matches ^ expected_matches) <= 0.05 * len(expected_matches)


def assert_scores_equal(predictions, expected_scores):
    scores = [prediction.probability for prediction in predictions]
    assert scores == pytest.approx(expected_scores, abs=SCORE_TOLERANCE)


def get_pairs(expected):
    return [tuple(pair) for pair in expected["pairs"]]


@pytest.mark.parametrize(("path", "expected"), list_fixtures(".archive.jsonl.gz"))
def test_released_archive_opens_whole(client, path, expected):
    session = client.import_archive(path)
    assert_session_is_whole(session, expected)
    session.delete()


@pytest.mark.parametrize(("path", "expected"), list_fixtures(".model.jsonl.gz"))
def test_released_model_file_keeps_its_pair_scores(path, expected):
    model = load_model(path)
    expected_scores = expected["pinned_scores"][str(expected["serving_version"])]
    assert_scores_equal(model.predict(get_pairs(expected)), expected_scores)


def test_released_redis_contents_open_whole(start_server, store, redis_url, tmp_path, subtests):
    with gzip.open(FIXTURE_DIRECTORY / "redis.jsonl.gz") as lines:
        for command, key, *values in map(json.loads, lines):
            store.redis.execute_command(command, key, *map(base64.b64decode, values))
    with Client(start_server("--redis-url", redis_url, "--data-dir", tmp_path).address) as client:
        sessions = {session.status().name: session for session in client.sessions()}
        assert sessions.keys() == EXPECTED.keys()
        for name, session in sessions.items():
            with subtests.test(name):
                assert_session_is_whole(session, EXPECTED[name])
        assert_table_syncs(sessions["edited"], EXPECTED["edited"])


def assert_table_syncs(session, expected):
    """A snapshot without one record and with a new column keeps the pinned scores."""
    table = session.tables[0].name
    rows = [values for name, _, values in expected["records"] if name == table]
    data_version = session.status(estimate=False).data_version
    assert session.sync_records(rows[::-1], table).data_version == data_version
    snapshot = [row | {"region": "north"} for row in rows[1:]]
    change = session.sync_records(snapshot, table)
    assert (change.added, change.updated, change.removed) == (0, 0, 1)
    records = (record for cluster in session.clusters(values=True) for record in cluster)
    stored = [record.values for record in records if record.table == table]
    assert sorted(stored, key=str) == sorted(snapshot, key=str)
    assert len(session.get_entity_ids()) == len(expected["records"]) - 1
    expected_scores = expected["pinned_scores"][str(expected["serving_version"])]
    assert_scores_equal(session.predict(get_pairs(expected)), expected_scores)
