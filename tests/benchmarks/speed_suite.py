import json
import sys
from pathlib import Path

import pytest

from battleship.benchmarks import people
from battleship.benchmarks.common import datasets
from battleship.benchmarks.speed import features, report, sync, systems, whole_jobs
from battleship.benchmarks.speed.feature_list import FEATURES
from battleship.clients import cli

OTHER_SYSTEM = systems.System(Path(sys.executable), "other")


@pytest.fixture
def data(tmp_path):
    people.generate_data_set(tmp_path, 300)
    return datasets.load_whole_tables(tmp_path)


@pytest.fixture
def peer_script(tmp_path, monkeypatch):
    monkeypatch.setattr(systems, "SCRIPT_DIRECTORY", tmp_path)
    return tmp_path / "run_other.py"


def test_a_battleship_run_reports_f1_memory_and_each_round(data):
    query = people.generate_records(300)[7][1]._asdict()
    calls = {"look-up": ("look_up", [query])}
    result = systems.run_job(whole_jobs.BATTLESHIP, data, labels=60, calls=calls)
    assert "7" in result.calls["look-up"].results[0]
    assert result.f1 > 70
    assert len(result.rounds) == 3
    assert result.seconds > sum(result.rounds)
    assert result.peak_bytes > 50e6


def test_a_peer_reports_the_time_of_its_best_result(data, peer_script):
    pairs = [pair[::-1] for pair in data.truth]
    results = [(pairs[:5], 1), (pairs, 2), (pairs[:9], 3)]
    lines = [json.dumps({"groups": g, "seconds": s, "rounds": []}) for g, s in results]
    peer_script.write_text(f"print(*{lines}, sep='\\n')")
    result = systems.run_job(OTHER_SYSTEM, data, labels=0)
    assert (result.f1, result.seconds) == (100, 2)


def test_a_peer_failure_includes_its_stderr(data, peer_script):
    peer_script.write_text("raise SystemExit('no memory')")
    with pytest.raises(ChildProcessError, match="no memory"):
        systems.run_job(OTHER_SYSTEM, data, labels=0)


def test_systems_take_turns_and_the_speedup_is_the_median_ratio():
    config = report.SpeedConfig(Path(), None, None, 0, 0, 0, repetition_count=3)
    seconds = iter([1, 2, 2, 20, 4, 12])
    ours, absent, theirs = config.repeat_runs(lambda _: next(seconds), ["ours", None, "theirs"])
    line = report.compare_runs("job", [ours, theirs], float, report.format_seconds, target="2x")
    assert line == ("job", "2.000 s", "0.1.0: 12.000 s", "3.00x", "2x")
    assert report.compare_runs("job", [ours, absent], float, report.format_seconds).speedup == ""


def test_the_sync_row_times_the_call_and_the_training(client):
    assert [line.path for line in sync.measure_sync_at_size(client, 300)] == [
        "300 people, a sync with 1 added and 1 updated, until stored",
        "300 people, a sync with 1 added and 1 updated, until the model covers it",
    ]


def test_each_feature_is_timed_in_each_way_that_it_has(address, client):
    def run_command(arguments):
        assert cli.run_cli(arguments) == 0, arguments

    before = [session.id for session in client.sessions()]
    lines = features.measure_features_at_size(address, 700, labels=100, run_command=run_command)
    for feature, line in zip(FEATURES, lines, strict=True):
        assert line.path == f"700 people: {feature.name}"
        assert "client" in line.ours
        assert ("CLI" in line.ours) == bool(feature.command)
        assert ("gRPC" in line.ours) == (feature.name != "Load the model")
    assert [session.id for session in client.sessions()] == before
