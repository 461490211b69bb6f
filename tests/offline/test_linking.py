import numpy as np
import pandas as pd
import pytest
from pyarrow.parquet import read_table

from battleship.clients import BattleshipError, InvalidInput, samples
from battleship.model.serialization import model_file
from battleship.model.serialization.model_body import ModelBody
from battleship.offline import link, load_model, score
from battleship.offline.linking import candidate_scoring
from battleship.offline.linking.keys import select_rarest_keys
from tests.support.names import generate_names, write_in_hebrew


@pytest.mark.parametrize("name", ["shops", "people_register"])
def test_one_partition_gives_the_results_of_a_session(request, files, tmp_path, name):
    session_results = request.getfixturevalue(name)
    linked = link(session_results.model, *session_results.data, output=tmp_path / "out")
    assert files.matches(tmp_path / "out") == pytest.approx(session_results.matches)
    assert files.clusters(tmp_path / "out") == session_results.clusters
    counts = linked.candidate_count, linked.match_count, linked.cluster_count
    assert counts == (
        session_results.candidate_count,
        len(session_results.matches),
        len(session_results.clusters),
    )
    assert [item.name for item in tmp_path.iterdir()] == ["out"]
    assert [item for item in tmp_path.rglob("*") if item.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("name", ["shops", "people_register"])
def test_many_partitions_find_nearly_the_same_matches(request, files, tmp_path, monkeypatch, name):
    session_results, sizes, scored = (
        request.getfixturevalue(name),
        [],
        candidate_scoring._score_partition,
    )
    monkeypatch.setattr(
        candidate_scoring, "_score_partition", lambda j, r: sizes.append(len(r)) or scored(j, r)
    )
    linked = link(
        session_results.model, *session_results.data, output=tmp_path / "out", part_size=150
    )
    matches = files.matches(tmp_path / "out")
    assert len(matches.keys() ^ session_results.matches.keys()) < 0.03 * len(
        session_results.matches
    )
    assert max(sizes) < linked.record_count / 2


def test_exact_duplicates_do_not_hide_a_variant_in_another_split(people_register, files, tmp_path):
    rows = [{**row, "id": str(n)} for n, row in enumerate(people_register.tables[0])]
    column = "surname"
    variant = {**rows[0], column: rows[0][column] + "x"}
    copies = [
        {**row, "id": f"copy {n} {row[column]}"} for row in (rows[0], variant) for n in range(8)
    ]
    data = files.write(tmp_path / "data", copies[:8] + rows[1:] + copies[8:])
    link(people_register.model, data, output=tmp_path / "out", part_size=150)
    expected = {row["id"] for row in copies}
    clusters = [{member for _, member in cluster} for cluster in files.clusters(tmp_path / "out")]
    assert any(cluster >= expected for cluster in clusters)


def test_with_key_blocking_partitioning_changes_nothing(exported, files, tmp_path):
    """Competing pairs and clusters span partitions, so both must be reassembled."""
    sample = samples.generate_products(240)
    third = [{**row, "id": f"c{row['id']}", "price": ""} for row in sample.left[::3]]
    code = {"column": "title", "name": "code", "pattern": r"[A-Z]{2}-?\d{3}"}
    settings = {
        "preparation": {"extract": [code]},
        "blocking": {"blockers": [{"method": "key", "key": [{"column": "code"}]}]},
        "decision": {"matching": "one_to_one"},
    }
    session_results = exported(sample.left, sample.right, third, settings=settings)
    link(session_results.model, *session_results.data, output=tmp_path / "out", part_size=100)
    assert files.matches(tmp_path / "out") == pytest.approx(session_results.matches)
    assert files.clusters(tmp_path / "out") == session_results.clusters != set()


def test_single_words_share_a_partition_despite_a_typo(exported, files, tmp_path):
    names = [f"{a}{b}{c}" for a in samples.BRANDS for b in samples.LINES for c in ("berg", "holm")]
    session_results = exported(
        [{"name": name} for name in names], [{"name": name[:-1]} for name in names]
    )
    link(session_results.model, *session_results.data, output=tmp_path / "out", part_size=100)
    matches = files.matches(tmp_path / "out")
    assert sum(left == right for left, right in matches) > 0.95 * len(names)


def test_three_frequent_words_share_a_key_despite_a_typo_in_any_of_them():
    records = [(1, 2, 4), (2, 4), (1, 4), (1, 2)]
    slots, keys = np.array([(slot, key) for slot, words in enumerate(records) for key in words]).T
    slots, keys = select_rarest_keys(slots, keys, counts=100 + keys, max_count=10)
    assert [set(keys[slots == slot]) for slot in range(4)] == [{3, 5, 6}, {6}, {5}, {3}]


def test_names_in_two_scripts_share_a_partition(exported, files, tmp_path):
    names = generate_names(200)
    session_results = exported(
        [{"name": name} for name in names], [{"name": write_in_hebrew(name)} for name in names]
    )
    link(session_results.model, *session_results.data, output=tmp_path / "out", part_size=100)
    matches = files.matches(tmp_path / "out")
    assert sum(left == right for left, right in matches) > 0.95 * len(names)


def test_nothing_in_common_gives_empty_results(shops, files, tmp_path):
    rows = [{"id": n, "title": f"{n}x", "brand": None, "price": None} for n in range(150)]
    blank = [{**row, "title": None} for row in rows]
    data = files.write(tmp_path / "a", rows), files.write(tmp_path / "b", blank)
    assert link(shops.model, *data, output=tmp_path / "out", part_size=100).match_count == 0
    assert (files.matches(tmp_path / "out"), files.clusters(tmp_path / "out")) == ({}, set())


def test_invalid_input_is_rejected_and_leaves_no_files(shops, files, tmp_path, monkeypatch):
    (left, right), rows, inputs = shops.data, shops.tables[1], tmp_path / "inputs"
    inputs.mkdir()
    duplicates = [{**rows[0], "id": str(n)} for n in range(1100)]
    invalid_inputs = {
        "2 rows have the id 'b0'": [*rows, rows[0]],
        "000001.parquet: row 1 has no id": [rows[0], {**rows[1], "id": None}],
        r"lacks the columns \['brand', 'price'\]": [{"id": "1", "title": "kettle"}],
        r"lacks the columns \['id'\], which would have the ids": [
            {"title": "kettle", "brand": "", "price": ""}
        ],
        r"000001.parquet lacks the columns \['title'": [rows[0], {"id": "1"}],
        "records cannot be split up": duplicates,
    }
    for number, (message, invalid_rows) in enumerate(invalid_inputs.items()):
        data = files.write(inputs / str(number), invalid_rows)
        with pytest.raises(InvalidInput, match=message):
            link(shops.model, left, data, output=tmp_path / "out", part_size=100)
    for message, data, output in [
        ("a data set for each", [left], "out"),
        ("cannot be read as Parquet", [left, shops.model], "out"),
        ("no such file", [left, inputs / "none"], "out"),
        ("exists already", [left, right], "inputs"),
        ("inside an input", [left, right], right / "out"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            link(shops.model, *data, output=tmp_path / output)
    (inputs / "empty").mkdir()
    monkeypatch.chdir(inputs / "empty")
    with pytest.raises(InvalidInput, match="a new directory inside it"):
        link(shops.model, left, right, output=".")
    assert list(tmp_path.iterdir()) == [inputs]


def test_columns_that_the_model_does_not_read_are_not_needed(exported, files, tmp_path):
    rows = [
        {"Unnamed: 0": n, "code": n // 2, **row}
        for n, row in enumerate(samples.generate_products(60).left * 2)
    ]
    rows = [row | {"id": str(n)} for n, row in enumerate(rows)]
    session_results = exported(rows, settings={"rules": {"identifier": "code"}})
    pd.DataFrame(rows).drop(columns=["Unnamed: 0", "code"]).to_parquet(tmp_path / "bare")
    link(session_results.model, tmp_path / "bare", output=tmp_path / "out")
    assert files.clusters(tmp_path / "out") == session_results.clusters != set()


def test_a_blocker_with_an_encoder_is_refused(shops, tmp_path):
    _, head, body = model_file.decode_model(shops.model.read_bytes(), ModelBody)
    head.settings["blocking"] = {"blockers": [{"method": "embedding", "encoder": "some-encoder"}]}
    (tmp_path / "model").write_bytes(model_file.encode_model(head, body))
    with pytest.raises(InvalidInput, match="blocks by the encoder 'some-encoder'"):
        link(tmp_path / "model", *shops.data, output=tmp_path / "out")


def test_results_are_kept_if_the_output_path_appears_during_the_run(shops, files, tmp_path):
    output = tmp_path / "out"
    with pytest.raises(BattleshipError, match="The results are in"):
        link(shops.model, *shops.data, output=output, on_progress=lambda _: output.touch())
    [kept] = tmp_path.glob("out-*")
    assert files.clusters(kept) == shops.clusters


def test_an_interrupted_run_leaves_nothing(shops, tmp_path):
    def interrupt(progress):
        if progress.stage == "clustering" and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        link(shops.model, *shops.data, output=tmp_path / "out", on_progress=interrupt)
    assert not list(tmp_path.iterdir())


def test_scoring_keeps_the_rows_and_gives_the_scores_of_predict(shops, files, command, tmp_path):
    pairs = list(zip(*shops.tables, strict=False))
    rows = [
        {"row": n}
        | {f"left_{name}": value for name, value in left.items()}
        | {f"Right_{name}": value for name, value in right.items()}
        for n, (left, right) in enumerate(pairs)
    ]
    data, options = files.write(tmp_path / "pairs", rows, 4), ["--part-size", 100]
    process = command("score", shops.model, data, "-o", tmp_path / "out", *options)
    assert process.returncode == 0, process.stderr
    predictions = load_model(shops.model).predict(pairs)
    assert read_table(tmp_path / "out").to_pylist() == [
        {**row, "probability": item.probability, "is_match": item.is_match, "band": item.band}
        for row, item in zip(rows, predictions, strict=True)
    ]
    assert score(shops.model, data, output=tmp_path / "lax", threshold=1e-9) > len(pairs) / 2
    with pytest.raises(InvalidInput, match="has a column 'probability' already"):
        score(shops.model, tmp_path / "out", output=tmp_path / "again")
