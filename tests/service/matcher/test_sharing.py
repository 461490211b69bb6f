"""One large session does not starve the others, and the caches keep to their memory."""

import gc
import random
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import Queue
from threading import Event
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from battleship.clients import Client, Unavailable
from battleship.linkage.caching import cached_property
from battleship.model.features import record_pairs
from battleship.service.common import limits
from battleship.service.common.errors import CallCancelledError
from battleship.service.matcher.jobs import worker
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.session.cache import SessionCache
from battleship.service.session.memory import estimate_size_bytes
from battleship.service.session.stored_session import StoredSession
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.selection_service_pb2_grpc import SelectionServiceStub
from battleship.v1.session_pb2 import Session

TIMEOUT_SECONDS = 120


def start_large_session(stub, seed):
    rng = random.Random(seed)
    columns = [
        {"name": "name", "values": [f"item {n}" for n in range(33)]},
        {"name": "x", "role": 3, "values": [rng.randbytes(40_000).hex() for _ in range(33)]},
    ]
    return stub.StartSession(api.StartSessionRequest(tables=[{"columns": columns}])).session.id


def test_a_small_session_trains_while_large_ones_prepare(
    in_process_address, generate_tables, monkeypatch
):
    blocked_jobs, may_continue, compare = Queue(), Event(), record_pairs.compute_features

    def compare_slowly(corpus, pairs):
        if len(corpus) == 33:
            blocked_jobs.put(None)
            may_continue.wait(TIMEOUT_SECONDS)
        return compare(corpus, pairs)

    monkeypatch.setattr(record_pairs, "compute_features", compare_slowly)
    client, stub = (
        Client(in_process_address),
        SelectionServiceStub(grpc.insecure_channel(in_process_address)),
    )
    large = [start_large_session(stub, seed) for seed in range(worker.FAST_THREAD_COUNT)]
    for _ in range(worker.MAX_LARGE_JOBS):
        blocked_jobs.get(timeout=TIMEOUT_SECONDS)
    request, ended = api.NextBatchRequest(session_id=large[0], size=1), Queue()
    waiting = [stub.NextBatch.future(request) for _ in range(limits.SESSION_READS.maximum + 1)]
    for call in waiting:
        call.add_done_callback(ended.put)
    rejected = ended.get(timeout=TIMEOUT_SECONDS)
    assert rejected.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "128 reads of one session" in rejected.details()

    small = client.start_session(*generate_tables(20))
    small.submit_labels(
        [(p.left_id, p.right_id, p.left_id == p.right_id) for p in small.next_batch()]
    )
    assert (len(small.next_batch(5)), len(small.matches())) == (5, 20)
    assert client.session(large[0]).submit_labels([("0", "1", False)]) == 1
    assert blocked_jobs.empty()
    assert {client.session(session_id).status(wait=False).state for session_id in large} == {
        "preparing"
    }

    for call in waiting:
        call.cancel()
    may_continue.set()
    assert {client.session(session_id).status(estimate=False).state for session_id in large} == {
        "ready"
    }


def test_a_matcher_that_is_late_with_its_heartbeat_still_predicts(
    in_process_address, store, generate_tables, monkeypatch
):
    session = Client(in_process_address, retry_seconds=0).start_session(*generate_tables(20))
    expected = session.predict([("0", "0")])
    monkeypatch.setattr(store.jobs, "claim_job", lambda job, worker: None)
    state = store.sessions.read_state
    monkeypatch.setattr(
        store.sessions, "read_state", lambda s: replace(state(s), is_matcher_alive=False)
    )
    assert session.predict([("0", "0")]) == expected

    session.submit_labels([("1", "1", True)])
    assert session.predict([("0", "0")], wait=False)[0].is_match
    with pytest.raises(Unavailable, match="No matcher"):
        session.predict([("0", "0")])


def test_a_call_that_ended_stops_waiting_for_its_session(store, no_transformer, monkeypatch):
    has_started, may_continue = Event(), Event()
    monkeypatch.setattr(
        LinkerCache, "_build", lambda *_: has_started.set() or may_continue.wait(TIMEOUT_SECONDS)
    )
    store.sessions.create(Session(id="s"), {"part": b"data"}, "", b"")
    linkers = LinkerCache(StoredSession(store, "s"), TransformerRuntime(no_transformer).embed_texts)
    with ThreadPoolExecutor() as threads:
        threads.submit(linkers.get_linker)
        has_started.wait()
        with pytest.raises(CallCancelledError):
            linkers.wait_for_linker(SimpleNamespace(is_active=lambda: False))
        may_continue.set()


def test_a_cached_value_is_computed_once_and_blocks_no_other_instance():
    has_started, may_continue, computed = Event(), Event(), []

    class Data:
        @cached_property
        def features(self):
            computed.append(self)
            if self is large:
                has_started.set()
                assert may_continue.wait(TIMEOUT_SECONDS)
            return len(computed)

    large, small = Data(), Data()
    with ThreadPoolExecutor() as threads:
        calls = [threads.submit(lambda: large.features) for _ in range(3)]
        has_started.wait()
        assert small.features == 2
        may_continue.set()
    assert ([call.result() for call in calls], computed) == ([2] * 3, [large, small])


def test_the_size_estimate_of_a_matcher_session_is_near_its_allocated_memory(
    in_process_address, store, no_transformer, generate_tables
):
    session = Client(in_process_address).start_session(*generate_tables(400))
    session.matches()  # so that imports and compiled code are not counted
    tracemalloc.start()
    matcher_session = MatcherSession(
        StoredSession(store, session.id), TransformerRuntime(no_transformer)
    )
    assert len(matcher_session.results.resolve_current().resolution.matches.pairs) == 400
    measured = estimate_size_bytes(matcher_session)
    gc.collect()
    retained = tracemalloc.get_traced_memory()[0]
    del matcher_session
    gc.collect()
    retained -= tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.8 < measured / retained < 1.25


def test_the_size_estimate_includes_the_overhead_of_cached_cells(in_process_address, store):
    columns = {name: [str(row % 10) for row in range(1000)] for name in "abcd"}
    session = StoredSession(store, Client(in_process_address).start_session(columns).id)
    before = estimate_size_bytes(session)
    cells = session.read_cells(0, range(1000))
    # Each has at least a pointer and a length.
    assert estimate_size_bytes(session) - before > 16 * len(cells) > 0


class Item:
    __module__ = "battleship.test"

    def __init__(self, megabytes):
        self.array, self.cycle = np.empty(int(megabytes * 1024**2), np.uint8), self


def test_the_cache_frees_the_least_recently_used_once_sessions_have_grown():
    cache = SessionCache(megabytes=10)
    items = {name: weakref.ref(cache.get(name, lambda: Item(3))) for name in "abc"}

    def list_survivors():
        cache.evict_sessions(lambda name: name != "deleted")
        return "".join(name for name, item in items.items() if item())

    assert list_survivors() == "abc"
    cache.get("a", None).more = Item(3)
    assert (list_survivors(), round(cache.size_bytes / 1024**2)) == ("ac", 9)
    items["deleted"] = weakref.ref(cache.get("deleted", lambda: Item(0)))
    assert list_survivors() == "ac"


def test_a_session_over_the_budget_stays_beside_small_ones_and_is_never_held_twice():
    cache = SessionCache(megabytes=4)
    in_use = cache.get("huge", lambda: Item(9))
    cache.get("small", lambda: Item(0.5))
    cache.evict_sessions(lambda name: True)
    assert cache.count_sessions() == 2
    cache.get("another", lambda: Item(9))
    cache.evict_sessions(lambda name: True)
    assert cache.count_sessions() == 2
    assert cache.get("huge", lambda: Item(9)) is in_use
