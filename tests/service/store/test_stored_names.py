"""The Redis keys and JSON field names of format version 1, which no refactoring may change."""

import json
from compression import zstd

from battleship.service.store.keys import get_session_keys
from battleship.service.store.leases import Batch
from battleship.service.store.revisions import Edit, Revision
from battleship.v1.labels_pb2 import ANSWER_MATCH
from battleship.v1.results_pb2 import PURPOSE_AUDIT
from battleship.v1.session_pb2 import Session


def test_session_keys_keep_their_names():
    names = [
        "state",
        "data",
        "models",
        "log",
        "vote_reasons",
        "requests",
        "leases",
        "lease_ends",
        "held",
        "unanswered",
        "audited",
        "material_versions",
        "baselines",
        "change_priority",
        "entities",
    ]
    assert list(get_session_keys("s")) == [f"battleship:1:{{s}}:{name}" for name in names]


def test_votes_leases_and_jobs_keep_their_stored_names(store):
    store.jobs.send_heartbeat("worker")
    store.sessions.create(Session(id="s"), {"part": b""}, "request", b"digest")
    [job] = store.jobs.receive_job("worker", 10)
    store.jobs.claim_job(job, "worker")
    store.labels.append_votes("s", "", "ann", [((0, 1), ANSWER_MATCH)])
    store.leases.grant_lease("s", "lease", Batch([(2, 3)], [0.5], [PURPOSE_AUDIT], 7, 1), 60_000, 1)
    keys = get_session_keys("s")

    vote = json.loads(store.redis.lindex(keys.label_log, 0))
    assert vote.pop("time_ms") > 0
    assert vote == {
        "pair": "0:1",
        "answer": ANSWER_MATCH,
        "labeler": "ann",
        "in_review": False,
        "imported": False,
    }
    assert json.loads(store.redis.hget(keys.leases, "lease")) == {
        "pairs": ["2:3"],
        "probabilities": [0.5],
        "purposes": [PURPOSE_AUDIT],
        "model_version": 7,
        "pool_state": 1,
        "data_version": 0,
        "owner": "",
    }
    assert store.redis.hmget(keys.state, ["ticket", "home", "attempts"]) == [b"1", b"worker", b"1"]
    for name in ("sessions", "started", "jobs", "due", "workers"):
        assert store.redis.exists(f"battleship:1:{name}"), name


def test_a_revision_keeps_its_stored_names():
    revision = Revision(3, [5], [{4: Edit("id", ["value"])}], [[1]], removal_only_count=2)
    fields = revision.encode()
    assert fields["basis"] == b"3"
    assert json.loads(zstd.decompress(fields["revision"])) == {
        "basis": 3,
        "sizes": [5],
        "edits": [[[4, ["id", ["value"]]]]],
        "blanked": [[1]],
        "removal_only_count": 2,
    }
    assert Revision.decode(fields["revision"]) == revision
