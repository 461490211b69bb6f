import gzip
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from battleship.clients import BattleshipError, InvalidInput, samples
from battleship.model.matchers.learned_models import TreeEnsemble
from battleship.offline import load_model
from battleship.v1 import selection_service_pb2 as api

TITLES = {"column": "title", "measure": "cosine", "ngram": 2}
SETTINGS = {
    "default": {"decision": {"threshold": 0.7}},
    "trees": {"rules": {"learner": "decision_tree"}},
    "rules": {
        "rules": {
            "weighted": [{"comparison": TITLES}],
            "threshold": 0.6,
            "vetoes": [{"comparison": {"column": "price", "measure": "percentage"}, "below": 0.5}],
        }
    },
    "prepared": {
        "preparation": {
            "extract": [{"column": "title", "name": "code", "pattern": r"[A-Z]{2}-?\d{3}"}],
            "columns": [{"column": "title", "synonyms": {"blk": "black"}, "units": True}],
        },
        "comparisons": [TITLES, {"column": "place", "measure": "embedding"}],
        "rules": {"vetoes": [{"comparison": {**TITLES, "ngram": 4}, "below": 0.1}]},
    },
}


def add_commas_and_vectors(rows):
    """With decimal commas, and a column of vectors."""
    return [
        {**row, "price": row["price"].replace(".", ","), "place": f"[{len(row['title'])} 40 1]"}
        for row in rows
    ]


@pytest.fixture(scope="module")
def unseen_pairs():
    other = samples.generate_products(60, seed=5)
    left, right = (
        {row["id"]: row for row in add_commas_and_vectors(rows)}
        for rows in (other.left, other.right)
    )
    true = [(left[one], right[two]) for one, two in sorted(other.matches)]
    sparse = [({"Title": "Ünknown 北京", "price": 12.0}, {"title": None, "brand": "Quorra"})]
    return [*true, *zip(left.values(), right.values(), strict=False)], sparse


@pytest.mark.parametrize("name", SETTINGS)
def test_a_loaded_model_gives_the_scores_of_predict(client, sample, unseen_pairs, tmp_path, name):
    session = client.start_session(
        *map(add_commas_and_vectors, (sample.left, sample.right)), settings=SETTINGS[name]
    )
    session.submit_labels(sample.label_pairs(session.next_batch(30)))
    session.export_model(tmp_path / "model")
    model = load_model(tmp_path / "model")
    for pairs in unseen_pairs:
        assert model.predict(pairs) == session.predict(pairs)
    assert {prediction.is_match for prediction in model.predict(unseen_pairs[0])} == {True, False}
    assert model.version == session.status(estimate=False).model_version
    session.delete()


@pytest.fixture(scope="module")
def exported_model(client, tmp_path_factory):
    earlier, path = (
        samples.generate_products(300, seed=1),
        tmp_path_factory.mktemp("model") / "shops.model",
    )
    settings = {"decision": {"threshold": 0.6}, "seed": 4}
    session = client.start_session(earlier.left, earlier.right, settings=settings)
    session.submit_labels(earlier.label_pairs(session.matches(candidates=True, threshold=0.5)[::3]))
    session.export_model(path)
    yield session, path
    session.delete()


def test_a_plain_process_needs_no_server_and_no_pickle(exported_model, sample):
    session, path = exported_model
    pair = sample.left[0], sample.right[0]
    code = (
        "import json, sys; from battleship.offline import load_model\n"
        "model = load_model(sys.argv[1]); assert 'redis' not in sys.modules\n"
        "print(model.predict([json.loads(sys.argv[2])])[0].probability)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path, json.dumps(pair)])
    assert float(printed) == session.predict([pair])[0].probability
    assert len([json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]) == 3


def edit_model_file(path, line, change):
    lines = [json.loads(entry) for entry in gzip.decompress(path.read_bytes()).splitlines()]
    change(lines[line])
    return gzip.compress("".join(f"{json.dumps(entry)}\n" for entry in lines).encode())


def test_a_corrupt_or_incompatible_file_is_rejected(client, exported_model, sample, tmp_path):
    _, path = exported_model
    whole = path.read_bytes()
    # Stored without compression, so that the changed digit leaves the file readable.
    flipped = gzip.compress(gzip.decompress(whole), 0).replace(
        b'"threshold":0.6', b'"threshold":0.7'
    )
    for message, content in [
        (
            "format version 3.*up to version 2",
            edit_model_file(path, 0, lambda line: line.update(version=3)),
        ),
        ("not a Battleship model", b"id,title\n"),
        ("another release", edit_model_file(path, 1, lambda head: head.update(colour=1))),
        ("damaged", flipped),
        *(("cut short", whole[:end]) for end in (200, len(whole) // 2, -1)),
    ]:
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InvalidInput, match=message):
            load_model(tmp_path / "bad")
        with pytest.raises(InvalidInput, match=message):
            client.start_session(sample.left, sample.right, start_from=tmp_path / "bad")
    for change in (
        lambda body: body["matcher"]["weights"]["values"].reverse(),
        lambda body: body["context"].pop(),
    ):
        (tmp_path / "bad").write_bytes(edit_model_file(path, 2, change))
        with pytest.raises(InvalidInput, match="compares records differently"):
            load_model(tmp_path / "bad")
    with pytest.raises(InvalidInput, match="none cannot be read"):
        load_model(tmp_path / "none")


def test_column_names_are_resolved_for_each_record(exported_model, sample):
    session, path = exported_model
    whole, other = sample.left[0], sample.right[0]
    upper_case = {name.upper(): value for name, value in whole.items()}
    sides = whole, upper_case, {"title": whole["title"]}, pd.Series(whole), {}, {"id": "1"}
    pairs = [(side, other) for side in sides]
    assert load_model(path).predict(pairs) == session.predict(pairs)


def test_a_model_file_takes_and_gives_frames(exported_model):
    session, path = exported_model
    frame = pd.DataFrame({"left_title": ["red kettle"], "right_title": ["kettle, red"]})
    assert load_model(path).predict(frame).to_arrow() == session.predict(frame).to_arrow()


def test_misspelled_columns_and_ids_are_refused(exported_model, sample):
    model = load_model(exported_model[1])
    with pytest.raises(InvalidInput, match=r"lacks the columns.*titel"):
        model.predict([(sample.left[0], {}), ({"titel": "kettle"}, {"title": "kettle"})])
    with pytest.raises(InvalidInput, match="dict of values"):
        model.predict([("a1", "b1")])
    assert model.predict([]) == []


def test_arrays_that_are_no_trees_never_reach_the_compiled_loop():
    children = np.array([[1, 2], [-1, -1], [-1, -1]])
    trees = TreeEnsemble(np.array([0]), children, np.array([1, -2, -2]), np.zeros(3), np.zeros(3))
    for first in ([0, 2], [1, 3]):
        with pytest.raises(ValueError, match="no trees"):
            replace(trees, children=np.array([first, *children[1:]]))
    with pytest.raises(ValueError, match="other features"):
        trees.compute_contributions(np.zeros((1, 1), np.float32))


def test_the_next_catalogue_starts_from_the_weights_and_the_settings(
    client, exported_model, tmp_path
):
    earlier, path = exported_model
    following = samples.generate_products(300, seed=2)
    renamed = [{"id": r["id"], "name": r["title"], "cost": r["price"]} for r in following.right]
    cold, warm, own = (
        client.start_session(following.left, renamed, **options)
        for options in (
            {},
            {"start_from": earlier},
            {"start_from": path, "settings": {"decision": {}}},
        )
    )
    assert (
        following.compute_quality(warm.matches())[2]
        > following.compute_quality(cold.matches())[2] + 0.05
    )
    assert warm.matches() == own.matches(threshold=0.6) != own.matches()

    # The words came along, and labels still correct them.
    title = following.left[0]["title"]
    pair = {"title": title}, {"name": f"refurbished {title}"}

    def get_token_weight():
        [prediction] = warm.predict([pair], explain=True)
        return sum(reason.log_odds for reason in prediction.reasons if reason.name == "refurbished")

    before, titles = get_token_weight(), {row["id"]: row["name"].lower() for row in renamed}
    used = [c for c in warm.matches(candidates=True) if "refurbished" in titles[c.right_id]]
    used.sort(key=lambda pair: -pair.probability)
    warm.submit_labels([(pair.left_id, pair.right_id, True) for pair in used[:30]])
    assert before < min(0, get_token_weight())

    warm.export_archive(tmp_path / "archive")
    copy = client.import_archive(tmp_path / "archive")
    assert copy.matches() == warm.matches()
    for session in (cold, warm, own, copy):
        session.delete()


def test_a_transformer_is_refused(client, sample, tmp_path):
    request = api.StartSessionRequest(settings={"matcher": {"kind": "hybrid"}})
    request.tables.add(columns=[{"name": "title", "values": ["kettle", "lamp"]}])
    session = client.session(client._connection.stub.StartSession(request).session.id)
    for call in (lambda: session.export_model(tmp_path / "model"), session.pin_model):
        with pytest.raises(BattleshipError, match="has a transformer"):
            call()
    assert list(tmp_path.iterdir()) == []
    session.delete()
