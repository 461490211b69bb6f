import csv
import re
from itertools import product
from random import Random

import pytest
from PIL import Image
from typer.testing import CliRunner

from battleship.benchmarks import selection_speed
from battleship.benchmarks.command import app
from battleship.benchmarks.common.runs import RunPlan
from battleship.benchmarks.experiments import published
from battleship.benchmarks.experiments.scores import compute_auc
from battleship.benchmarks.experiments.variants import Variant
from battleship.clients import Client
from battleship.clients.samples import generate_products


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """A data set for both protocols, without a validation split."""
    directory, sample, random = (
        tmp_path_factory.mktemp("shops", numbered=False),
        generate_products(200),
        Random(0),
    )
    others = {(random.choice(sample.left)["id"], row["id"]) for row in sample.right * 2}
    pairs = [
        {"ltable_id": left, "rtable_id": right, "label": int((left, right) in sample.matches)}
        for left, right in sorted(sample.matches | others)
    ]
    random.shuffle(pairs)
    write_csv(directory / "tableA.csv", sample.left)
    write_csv(directory / "tableB.csv", sample.right)
    write_csv(directory / "matches.csv", [pair for pair in pairs if pair["label"]])
    write_csv(directory / "train.csv", pairs[80:])
    write_csv(directory / "test.csv", pairs[:80])
    return directory


@pytest.fixture
def benchmark(shops, address, tmp_path):
    def run(*options):
        common = [str(shops), f"--server={address}", f"--out={tmp_path}", "--seeds=1"]
        return CliRunner().invoke(app, [*common, *options], catch_exceptions=False)

    return run


def find_row(table, *first_cells):
    rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
    return next(cells for cells in rows if tuple(cells[: len(first_cells)]) == first_cells)


def test_the_protocols_report_f1_and_draw_their_curves(benchmark, tmp_path):
    output = benchmark("--labels=100").output
    assert float(find_row(output, "all pairs", "100")[2]) > float(
        find_row(output, "all pairs", "0")[2]
    )
    assert float(find_row(output, "pair score", "100")[2]) > 80
    assert {path.name for path in tmp_path.iterdir()} == {
        "paper.png",
        "whole-table.png",
        "cold.png",
    }


def test_wrong_labels_lower_f1_and_the_estimate_covers_the_true_f1(benchmark):
    right = benchmark("--protocol=whole-table", "--labels=100", "--estimate").output
    wrong = benchmark("--protocol=whole-table", "--labels=100", "--wrong=0.3").output
    assert (
        float(find_row(wrong, "all pairs", "100")[2])
        < float(find_row(right, "all pairs", "100")[2]) - 5
    )
    assert find_row(right, "holds the true F1, 100 labels")[1] == "1 of 1"
    assert float(find_row(right, "error in points, 100 labels")[1]) < 5


def test_a_replay_helps_and_review_repairs_wrong_labels(benchmark, shops):
    sample = generate_products(200)
    pairs = product((row["id"] for row in sample.left), (row["id"] for row in sample.right))
    # The file lacks a fifth of the pairs, which are replayed as unsure.
    rows = [
        {"ltable_id": left, "rtable_id": right, "label": int((left, right) in sample.matches)}
        for (left, right), draw in zip(pairs, iter(Random(0).random, None), strict=False)
        if draw > 0.2
    ]
    write_csv(shops / "answers.csv", rows)
    machine_options = "--machine-labels=60", "--replay=answers.csv"
    output = benchmark(*machine_options, "--labels=20", "--wrong=0.5", "--review=20").output

    def read_f1(*first_cells):
        return float(find_row(output, *first_cells)[2])

    assert read_f1("all pairs", "0") > read_f1("before the machine")
    assert read_f1("after review") > read_f1("all pairs", "20")
    assert int(re.search(r"was asked (\d+) pairs", output)[1]) > 60
    assert "has the files" in benchmark("--machine-labels=30").output


def test_the_paper_is_rerun_once_and_then_read_from_disk(benchmark, tmp_path, monkeypatch):
    names = {"table-4", "table-5", "figure-1", "figure-6", "figure-10"}
    first = benchmark(*(f"--reproduce={name}" for name in names), "--labels=200", "--jobs=2").output
    assert {path.stem for path in tmp_path.glob("*.*")} == names
    assert Image.open(tmp_path / "figure-1.png").width > 400
    table = (tmp_path / "table-4.md").read_text()
    assert float(find_row(table, "Battleship", "200")[2]) > 80
    assert float(find_row(table, "Full D", "all")[2]) > 80

    monkeypatch.setattr(Client, "start_session", lambda *_, **__: pytest.fail("a new run"))
    assert benchmark("--reproduce=table-4", "--labels=200").output in first
    (tmp_path / "settings.toml").write_text("selection.neighbours = 5")
    with pytest.raises(pytest.fail.Exception, match="a new run"):
        benchmark("--reproduce=table-4", "--labels=200", f"--settings={tmp_path}/settings.toml")


def test_an_unknown_exhibit_is_refused(benchmark):
    result = benchmark("--reproduce=table-9")
    assert result.exit_code == 2
    assert "table-9" in result.output


def test_a_variant_keeps_the_settings_that_it_does_not_vary():
    given = {"matcher": {"kind": "hybrid"}, "selection": {"neighbours": 5, "alpha": 0.1}}
    settings = Variant(alpha=1).build_plan(RunPlan([100], 100, 0, given), seed=0).settings
    assert settings["matcher"] == {"kind": "hybrid"}
    assert (settings["selection"]["neighbours"], settings["selection"]["alpha"]) == (5, 1)


def test_auc_is_on_the_scale_of_the_papers_table():
    assert compute_auc({100: 40, 200: 60, 300: 60}) == 110


def test_a_quoted_mean_needs_every_data_set():
    zero_er = published.F1["ZeroER (quoted)", "0"]
    assert published.format_cells(zero_er, ["abt_buy", "amazon_google"]) == ["32.4", "47.5", "40.0"]
    assert published.format_cells(zero_er, ["abt_buy", "wdc_shoes"]) == ["32.4", "", ""]


def test_the_reference_implementation_runs_and_is_slower():
    options = ["ratio", "--pairs=80", "--dimensions=4"]
    output = CliRunner().invoke(selection_speed.app, options, catch_exceptions=False).output
    assert float(find_row(output, "literal")[1]) > float(find_row(output, "ours")[1])
