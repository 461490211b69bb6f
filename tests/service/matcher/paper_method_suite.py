import subprocess
import sys

import numpy as np
import pytest

from battleship.clients import InvalidInput
from battleship.clients.samples import generate_products
from battleship.service.session.pool_slices import SNAPSHOT_PAIRS
from tests.support.results import list_pair_ids

SAMPLE = generate_products(500)


@pytest.fixture
def start(client):
    sessions = []

    def start(labels=None, **settings):
        sessions.append(
            client.start_session(SAMPLE.left, SAMPLE.right, labels=labels, settings=settings)
        )
        return sessions[-1]

    yield start
    for session in sessions:
        session.delete()


@pytest.fixture(scope="module")
def answers(client):
    session = client.start_session(SAMPLE.left, SAMPLE.right)
    yield SAMPLE.label_pairs(session.next_batch(60))
    session.delete()


def predict_probabilities(session):
    pairs = list(zip(SAMPLE.left[:50], SAMPLE.right, strict=False))
    return tuple(prediction.probability for prediction in session.predict(pairs))


def test_random_draws_from_beyond_the_snapshot(start, answers):
    session = start(answers, selection={"strategy": "random"})
    scores = np.sort(
        [prediction.probability for prediction in session.predict(list_pair_ids(session.vectors()))]
    )
    assert len(scores) > 1.5 * SNAPSHOT_PAIRS
    selected = np.array([pair.probability for pair in session.next_batch(400)])
    assert np.mean(selected < scores[len(scores) // 4]) == pytest.approx(0.25, abs=0.08)


def test_each_weak_label_method_gives_its_own_model_and_stores_nothing(start, answers):
    models = set()
    for method in ("context", "spatial", "dal", "none"):
        session = start(answers, weak_labels={"method": method})
        models.add(predict_probabilities(session))
        labeled = {(left, right) for left, right, _ in answers}
        assert set(list_pair_ids(session.labels(history=True))) == labeled
        assert session.status().label_count == len(answers)
        assert {*list_pair_ids(m for m in session.matches() if m.source == "label")} <= labeled
    assert len(models) == 4


def test_spatial_weak_labels_do_not_depend_on_history(start, answers):
    at_once = start(answers, weak_labels={"method": "spatial"})
    in_steps = start(answers[30:], weak_labels={"method": "spatial"})
    in_steps.status()
    in_steps.submit_labels(answers[:30])
    assert predict_probabilities(in_steps) == predict_probabilities(at_once)


def test_the_paper_preset_asks_a_hundred_pairs_a_round(start):
    assert len(start(preset="paper", matcher={"kind": "fast"}).next_batch()) == 100
    assert len(start().next_batch()) == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"selection": {"strategy": "best"}}, "strategy must be one of"),
        ({"weak_labels": {"method": "all"}}, "method must be one of"),
        ({"weak_labels": {"count": 0}}, "count must be between"),
    ],
)
def test_a_bad_setting_is_named(settings, message, start):
    with pytest.raises(InvalidInput, match=message):
        start(**settings)


def test_training_does_not_load_faiss_before_it_is_needed():
    script = (
        "import sys, battleship.service.matcher.jobs.training; sys.exit('faiss' in sys.modules)"
    )
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
