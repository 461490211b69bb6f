"""Runs the shell and Python blocks of the tutorial and the guides: `make test-docs`.

A block that needs a terminal, Docker or another program has `<!-- not run: REASON -->` above it.
The monthly job needs the PostgreSQL that `pg_virtualenv` provides in the PG* variables.
"""

import csv
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest
from adbc_driver_postgresql.dbapi import connect
from pyarrow.parquet import read_table

from tests.support.docs import ROOT, get_page_name, read_code_blocks

DOCUMENTED_ADDRESS = "127.0.0.1:50051"
MONTHLY_JOB = ROOT / "docs/guides/monthly-job.md"


def read_examples(page, languages=("sh", "python")):
    blocks = read_code_blocks(page)
    return [block for block in blocks if block.is_runnable and block.language in languages]


def run_examples(examples, namespace, address):
    for example in examples:
        source = example.source.replace(DOCUMENTED_ADDRESS, address)
        if example.language == "python":
            exec(source, namespace)
        else:
            command = ["bash", "-euxo", "pipefail", "-c", source]
            subprocess.run(command, stdin=subprocess.DEVNULL, check=True, timeout=300)


@pytest.fixture
def run_first_page(client, address, tmp_path, monkeypatch):
    """Return a function that runs a page in an empty directory, and returns its variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BATTLESHIP_SERVER", address)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with ExitStack() as stack:

        def run_page(page):
            namespace = {}
            run_examples(read_examples(page), namespace, address)
            stack.enter_context(namespace["client"])
            return namespace

        yield run_page
    for session in client.sessions():
        session.delete()


@pytest.fixture
def tutorial_namespace(run_first_page):
    return run_first_page(ROOT / "docs/tutorial.md")


def test_the_tutorial_finds_the_true_matches(tutorial_namespace):
    with Path("shops-matches.csv").open(newline="") as file:
        matches = {(row["left_id"], row["right_id"]) for row in csv.DictReader(file)}
    true_matches = tutorial_namespace["true_matches"]
    assert 2 * len(matches & true_matches) / (len(matches) + len(true_matches)) > 0.9
    assert tutorial_namespace["prediction"].is_match


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in sorted((ROOT / "docs/guides").glob("*.md"))
        if read_examples(page) and page != MONTHLY_JOB
    ],
    ids=get_page_name,
)
def test_a_guide_runs_after_the_tutorial(page, tutorial_namespace, address):
    run_examples(read_examples(page), tutorial_namespace, address)


def test_the_other_python_examples_run(tutorial_namespace, address):
    for name in ["README.md", "docs/reference/python-client.md"]:
        run_examples(read_examples(ROOT / name, ["python"]), tutorial_namespace, address)


def group_by_entity(entity_ids):
    members = defaultdict(set)
    for record, entity_id in entity_ids.items():
        members[entity_id].add(record.id)
    return members


def test_the_monthly_job_keeps_a_master_table_in_postgresql(run_first_page):
    assert "PGHOST" in os.environ, "Run this test with `make test-docs`, which starts PostgreSQL."
    namespace = run_first_page(MONTHLY_JOB)
    change, repeated = namespace["change"], namespace["repeated"]
    assert (change.added, change.updated, change.removed) == (39, 40, 40)
    assert change.added_columns == ["credit_limit"]
    decided_pairs = {(label.left_id, label.right_id) for label in namespace["session"].labels()}
    assert change.outdated_labels
    assert {label[:2] for label in change.outdated_labels} <= decided_pairs
    assert repeated.data_version == namespace["session"].status(wait=False).data_version == 2

    with connect("postgresql://") as database, database.cursor() as cursor:
        customer_ids, entity_rows, master_rows, log_rows = (
            cursor.execute(f"SELECT {query}").fetchall()
            for query in (
                "id::text FROM customers",
                "id, entity_id FROM customer_entities",
                "entity_id, record_count, credit_limit FROM customer_master",
                "entity_id, target_id FROM entity_changes",
            )
        )
    january, february = (group_by_entity(namespace[month]) for month in ("january", "february"))
    assert {(record_id,) for record_id, _ in entity_rows} == set(customer_ids)
    assert set(entity_rows) == {(member, key) for key in february for member in february[key]}
    assert sorted(master_rows) == [(key, len(february[key]), 500) for key in sorted(february)]
    changed = {key for key in january | february if january.get(key) != february.get(key)}
    assert changed == {entity_id for row in log_rows for entity_id in row} - {None}
    assert 0 < len(changed) < 0.2 * len(january)

    for name in ("customers-with-entities.parquet", "entities.parquet"):
        rows = read_table(name).to_pylist()
        assert {(str(row["id"]), row["entity_id"]) for row in rows} == set(entity_rows)
    assert len(read_table("changes.parquet")) == 0
