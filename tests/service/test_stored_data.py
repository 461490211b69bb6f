"""What earlier releases stored still opens, and what later ones stored is refused."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest

from battleship.clients import Client
from battleship.offline import load_model
from battleship.service.store.connection import check_format
from battleship.service.store.keys import FORMAT_KEY, FORMAT_VERSION, get_session_keys
from tests.support.waiting import wait_until

FIXTURE_DIRECTORY = Path(__file__).parent / "stored"


def list_versions(format_name):
    """`make fixtures` writes the current version's file, just before its release."""
    paths = FIXTURE_DIRECTORY.glob(f"{format_name}-*")
    return sorted(int(path.name.split(".")[0].split("-")[1]) for path in paths)


def assert_fixture_contents(session, version):
    """Check the data of stored/write.py. Scores are exempt, since releases may change them."""
    history = {
        (label.left_id, label.right_id): [(vote.labeler, vote.answer) for vote in label.votes]
        for label in session.labels(history=True)
    }
    assert history == {
        ("000", "000"): [("first", "non_match"), ("first", "match"), ("second", "match")],
        ("001", "002"): [("first", "non_match")],
        ("003", "004"): [("first", "unsure")],
        ("005", "006"): [("second", "match"), ("second", "withdrawn")],
    }
    status, matches = session.status(), session.matches(values=True)
    assert (status.name, status.label_count, status.candidate_count) == ("fixture", 2, 144)
    assert [(match.left_id, match.right_id) for match in matches] == [
        (f"{n:03}",) * 2 for n in range(12)
    ]
    assert dict(matches[1].left) == {"id": "001", "title": "Émber toaster k1037", "cost": "1e5"}
    pinned = [item.version for item in session.model_versions() if item.pinned]
    assert pinned == [status.serving_version]
    assert ["cost" in pair.left for pair in session.next_batch(2)] == [False, False]
    if version >= 2:
        [label] = session.labels(labeler_type="machine")
        assert (label.left_id, [vote.labeler for vote in label.votes]) == ("007", ["gpt"])
        entity_ids = session.get_entity_ids(commit=False)
        assert (entity_ids.version, entity_ids["right", "000"]) == (1, "C-1")


@pytest.mark.parametrize("version", list_versions("archive"))
def test_an_archive_of_each_version_opens(client, version):
    session = client.import_archive(FIXTURE_DIRECTORY / f"archive-{version}.jsonl.gz")
    assert_fixture_contents(session, version)
    session.delete()


@pytest.mark.parametrize("version", list_versions("model"))
def test_a_model_of_each_released_version_opens(version):
    model = load_model(FIXTURE_DIRECTORY / f"model-{version}.jsonl.gz")
    titles = ["toaster k1037 by ember", "grinder k1111 by ember"]
    pairs = [({"title": "Émber toaster k1037"}, {"title": title}) for title in titles]
    assert [item.is_match for item in model.predict(pairs)] == [True, False]


@pytest.mark.parametrize("version", list_versions("redis"))
def test_a_redis_of_each_version_opens(
    start_server, store, redis_url, tmp_path, generate_tables, version
):
    for line in (FIXTURE_DIRECTORY / f"redis-{version}.jsonl").read_text().splitlines():
        command, key, *values = json.loads(line)
        store.redis.execute_command(command, key, *map(base64.b64decode, values))
    client = Client(start_server("--redis-url", redis_url, "--data-dir", tmp_path).address)
    [session] = client.sessions()
    assert_fixture_contents(session, version)

    # As if another release had published a model, with its features in another order.
    session = client.start_session(*generate_tables(30))
    expected, key = session.matches(), get_session_keys(session.id).state
    state, model = dict(np.load(io.BytesIO(store.redis.hget(key, "model")))), io.BytesIO()
    np.savez(model, **state | {"weights": state["weights"][::-1]})
    store.redis.hset(key, mapping={"model": model.getvalue(), "model_version": 2})
    assert session.matches() == expected
    wait_until(lambda: not store.sessions.read_state(session.id).fast.is_due)
    assert (session.status().model_version, session.matches()) == (3, expected)


def test_a_newer_redis_is_refused_and_left_alone(start_server, store, redis_url):
    store.redis.set(FORMAT_KEY, FORMAT_VERSION + 1)
    process = start_server("--role", "matcher", "--redis-url", redis_url).process
    assert f"format version {FORMAT_VERSION + 1}" in process.communicate()[1]
    assert (process.returncode, store.redis.keys()) == (1, [FORMAT_KEY.encode()])


def test_an_older_redis_gets_the_current_version_even_if_it_is_full(store):
    store.redis.set(FORMAT_KEY, 1)
    store.redis.config_set("maxmemory", 1)
    try:
        check_format(store.redis)
    finally:
        store.redis.config_set("maxmemory", 0)
    assert store.redis.get(FORMAT_KEY) == b"%d" % FORMAT_VERSION
