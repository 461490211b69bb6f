"""MiniLM through a real server. It needs the [transformer] extra, and downloads 90 MB once."""

import shutil
from contextlib import suppress

import numpy as np
import psutil
import pytest

from battleship.clients import BattleshipError, Client
from battleship.clients.cli import run_cli
from battleship.clients.local import local_server
from battleship.model.transformer.check.samples import generate_offer_pairs
from battleship.model.transformer.fine_tuning import compute_f1
from tests.support.waiting import wait_until

MINI_LM = {"kind": "transformer", "epochs": 6, "learning_rate": 1e-4}


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def address(data_dir):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BATTLESHIP_ENCODERS", f"sentence-transformers/all-MiniLM-L6-v2,{data_dir}/no")
        patch.setenv("BATTLESHIP_TRANSFORMER_THREADS", "1")
        # An inherited value above 2**31 milliseconds raises OverflowError in httpcore2.
        patch.setenv("HF_HUB_ETAG_TIMEOUT", "1500")
        with local_server(data_dir) as address:
            yield address


@pytest.fixture
def start_session(address):
    """Starts a session in which row n is a candidate for row n, and the first rows are labeled."""
    with Client(address) as client:

        def start_session(pairs, is_match, label_count, validation_rows=(), **settings):
            left, right = ([parse_record(pair[side]) for pair in pairs] for side in (0, 1))
            return client.start_session(
                left,
                right,
                pairs=[(n, n) for n in range(len(pairs)) if n not in validation_rows],
                labels=[(n, n, is_match[n]) for n in range(label_count)],
                validation=[(n, n, is_match[n]) for n in validation_rows],
                settings=settings,
            )

        yield start_session
        for session in client.sessions():
            session.delete()


def parse_record(text):
    return {"title": text.removeprefix("COL title VAL ")}


def predict_probabilities(session, pairs):
    inline = [(parse_record(first), parse_record(second)) for first, second in pairs]
    return np.array([item.probability for item in session.predict(inline)])


def find_training_processes():
    """The training processes of this test's server, identified by their higher niceness."""
    results, parent = [], psutil.Process()
    for child in parent.children(recursive=True):
        with suppress(psutil.Error):
            if child.nice() > parent.nice() and child.status() != psutil.STATUS_ZOMBIE:
                results.append(child)
    return results


def test_the_loop_learns_and_leaves_no_files(start_session, data_dir):
    (pairs, is_match), test = generate_offer_pairs(500), generate_offer_pairs(200, seed=1)
    session = start_session(
        pairs,
        is_match,
        60,
        range(460, 500),
        preset="paper",
        matcher=MINI_LM | {"encoder": "all-MiniLM-L6-v2"},
    )
    steps = []
    assert session.wait_for_transformer(steps.append).transformer.label_count == 60
    assert any(step.stage == "training" and 0 < step.done < step.total for step in steps)
    batch = session.next_batch(200)
    session.submit_labels([(p.left_id, p.right_id, is_match[int(p.left_id)]) for p in batch])
    status = session.wait_for_transformer().transformer
    assert (status.state, status.label_count, status.weight) == ("ready", 260, 1)

    batched_scores = predict_probabilities(session, test.pairs)
    assert compute_f1(batched_scores >= 0.5, test.is_match) > 0.85
    assert [predict_probabilities(session, [pair])[0] for pair in test.pairs[:5]] == batched_scores[
        :5
    ].tolist()
    # The transformer has no context: cached or not, a score depends only on the texts.
    row = int(session.next_batch(1)[0].left_id)
    by_id = [item.probability for item in session.predict([(row, row), (499, 499)])]
    assert by_id == pytest.approx(
        predict_probabilities(session, [pairs[row], pairs[499]]), abs=1e-6
    )

    directory = data_dir / "checkpoints" / session.id
    wait_until(lambda: len(list(directory.glob("*/model/model.safetensors"))) == 1)
    session.delete()
    wait_until(lambda: not directory.exists())


def test_training_does_not_block_survives_a_matcher_crash_and_can_be_cancelled(
    start_session, address, capsys
):
    pairs, is_match = generate_offer_pairs(600)
    session = start_session(pairs, is_match, 500, matcher=MINI_LM | {"epochs": 100})
    [first] = wait_until(find_training_processes)
    session.submit_labels([(p.left_id, p.right_id, True) for p in session.next_batch(3)])
    status = session.status()
    assert (status.state, status.label_count) == ("ready", 503)
    assert (status.transformer.state, status.transformer.label_count) == ("training", 0)
    assert len(predict_probabilities(session, pairs[:2])) == 2

    first.parent().kill()
    wait_until(lambda: find_training_processes() and first not in find_training_processes())

    assert run_cli(["cancel", session.id, "--server", address]) == 0
    assert "cancelled" in capsys.readouterr().out
    wait_until(lambda: not find_training_processes(), timeout=5)

    session.submit_labels([(599, 599, True)])
    wait_until(find_training_processes)[0].kill()
    with pytest.raises(BattleshipError, match="process died"):
        session.wait_for_transformer()
    assert session.status().state == "ready"


def test_an_encoder_that_cannot_be_loaded_fails_only_the_transformer(start_session, data_dir):
    session = start_session(*generate_offer_pairs(60), 50, matcher=MINI_LM | {"encoder": "no"})
    with pytest.raises(BattleshipError, match="could not be loaded") as failure:
        session.wait_for_transformer()
    assert str(data_dir) not in str(failure.value)
    assert session.next_batch(1)


def test_the_hybrid_weights_a_transformer_that_is_more_accurate(start_session, data_dir):
    """Only the order of words separates the classes, and the fast matcher has no such feature."""
    is_match = np.arange(150) % 2 == 0
    notes = {True: "same, not other", False: "other, not same"}
    pairs = [(f"lot {n}", f"{notes[item]} lot {n}") for n, item in enumerate(is_match)]
    session = start_session(pairs, is_match, 90, matcher=MINI_LM | {"kind": "hybrid"})
    unlabeled = [(n, n) for n in range(90, 150)]

    def compute_accuracy():
        return np.mean([item.is_match for item in session.predict(unlabeled)] == is_match[90:])

    assert compute_accuracy() < 0.75
    assert session.wait_for_transformer().transformer.weight > 0
    assert compute_accuracy() > 0.9

    shutil.rmtree(data_dir / "checkpoints" / session.id)
    with pytest.raises(BattleshipError, match="could not score"):
        predict_probabilities(session, pairs)


def test_an_encoder_blocks_and_compares_by_embedding(address):
    left, right = ["sofa", "physician", "automobile"], ["couch", "doctor", "car"]
    encoded = {"column": "x", "encoder": "all-MiniLM-L6-v2"}
    settings = {
        "blocking": {"blockers": [{"method": "embedding", "neighbours": 1, **encoded}]},
        "comparisons": [{"measure": "embedding", **encoded}],
    }
    with Client(address) as client:
        tables = ([{"x": word} for word in words] for words in (left, right))
        session = client.start_session(*tables, settings=settings)
        results = [(pair.left_id, pair.right_id) for pair in session.matches(candidates=True)]
        near, far = session.predict([({"x": "ship"}, {"x": word}) for word in ("boat", "loaf")])
    assert results == [("0", "0"), ("1", "1"), ("2", "2")]
    assert near.probability > far.probability
