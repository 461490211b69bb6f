"""The whole-table and paper protocols. The server sees only the labels of the pairs it selects."""

import random
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from battleship.benchmarks.accuracy import labelers
from battleship.benchmarks.accuracy.estimates import check_estimate
from battleship.benchmarks.common import datasets
from battleship.benchmarks.common.datasets import IdPair
from battleship.benchmarks.common.runs import InitialLabels, RunPlan, RunResult
from battleship.clients import Client, Session
from battleship.linkage.evaluation.metrics import Scores, count_cluster_pairs, pair_scores

SEED_LABELS_PER_CLASS = 50
FIRST_BATCH, ROUND, SELECTION = "start to first batch", "batch, labels and new model", "batch alone"
PAIR_SCORE, WITH_CONTEXT = "pair score", "with context"


def run_whole_table_protocol(client: Client, directory: Path, plan: RunPlan) -> RunResult:
    """Start from raw tables without seed labels, and measure F1 over all true pairs."""
    data, run = datasets.load_whole_tables(directory), RunResult()
    with run.time_step(FIRST_BATCH):
        left, *right = data.files
        session = client.start_session(left, *right, seed=plan.seed, settings=plan.settings)
        session.next_batch(plan.batch_size).release()

    def read_matches() -> set[IdPair]:
        return {data.normalize_pair(match.left_id, match.right_id) for match in session.matches()}

    try:
        if plan.machine_answer_count:
            run.curves["before the machine"][0] = compute_f1(read_matches(), data.truth)
            run.machine_call_count = labelers.label_as_machine(
                session, labelers.create_machine(data, directory, plan), plan.machine_answer_count
            )
        for count in label_to_checkpoints(session, data.is_match, plan, run, len(data.truth)):
            predicted = read_matches()
            labeled = {
                data.normalize_pair(label.left_id, label.right_id) for label in session.labels()
            }
            run.curves["all pairs"][count] = compute_f1(predicted, data.truth)
            run.curves["unlabeled pairs"][count] = compute_f1(
                predicted - labeled, data.truth - labeled
            )
        if plan.review_count:
            labelers.answer_review(session, data.is_match, plan.review_count)
            run.curves["after review"][plan.checkpoints[-1]] = compute_f1(
                read_matches(), data.truth
            )
    finally:
        session.delete()
    return run


def run_paper_protocol(client: Client, directory: Path, plan: RunPlan) -> RunResult:
    """Label the training split after 50 + 50 seed labels, and measure F1 on the test split."""
    data, run = datasets.load_splits(directory), RunResult()
    inline = [
        (data.tables[0][left_id], data.tables[-1][right_id]) for (left_id, right_id), _ in data.test
    ]
    # Two equal lines of one table are one record here, which has no context with itself.
    by_id = [
        records if len(data.tables) == 1 and left_id == right_id else (left_id, right_id)
        for ((left_id, right_id), _), records in zip(data.test, inline, strict=True)
    ]
    truth = {index for index, (_, is_match) in enumerate(data.test) if is_match}
    with open_paper_session(client, data, plan) as session:
        for count in label_to_checkpoints(session, data.train.__getitem__, plan, run):
            for measure, pairs in ((PAIR_SCORE, inline), (WITH_CONTEXT, by_id)):
                predicted = {
                    index
                    for index, prediction in enumerate(session.predict(pairs))
                    if prediction.is_match
                }
                run.curves[measure][count] = compute_f1(predicted, truth)
    return run


@contextmanager
def open_paper_session(client: Client, data: datasets.Splits, plan: RunPlan) -> Iterator[Session]:
    """Yield a session trained on its initial labels. Only the paper preset gets the validation
    split.
    """
    left, *right = (
        [{"id": record_id} | row for record_id, row in table.items()] for table in data.tables
    )
    session = client.start_session(
        left,
        *right,
        pairs=list(data.train),
        labels=[(*pair, data.train[pair]) for pair in _select_initial_pairs(data.train, plan)],
        validation=_get_validation_pairs(data) if plan.settings.get("preset") == "paper" else None,
        seed=plan.seed,
        settings=plan.settings,
    )
    try:
        _wait_for_training(session)
        yield session
    finally:
        session.delete()


def _select_initial_pairs(pool: dict[IdPair, bool], plan: RunPlan) -> Sequence[IdPair]:
    if plan.initial_labels is not InitialLabels.SEED_LABELS:
        return list(pool) if plan.initial_labels is InitialLabels.ALL_LABELS else []
    generator = random.Random(plan.seed)
    classes = ([pair for pair in pool if pool[pair] == is_match] for is_match in (True, False))
    return [pair for pairs in classes for pair in generator.sample(pairs, SEED_LABELS_PER_CLASS)]


def _get_validation_pairs(data: datasets.Splits) -> list[tuple[str, str, bool]]:
    return [
        (left_id, right_id, is_match)
        for (left_id, right_id), is_match in data.valid
        if len(data.tables) > 1 or left_id != right_id
    ]


def label_to_checkpoints(
    session: Session,
    get_label: Callable[[IdPair], bool],
    plan: RunPlan,
    run: RunResult,
    true_count: int | None = None,
) -> Iterator[int]:
    """Label batches, and yield each of `plan.checkpoints` when it is reached.

    `true_count` is the number of all true pairs, or None if the session was given its candidates.
    """
    label_count, is_exhausted = _wait_for_training(session), False
    error_generator = random.Random(plan.seed)
    for checkpoint in plan.checkpoints:
        while label_count < checkpoint and not is_exhausted:
            with run.time_step(ROUND):
                with run.time_step(SELECTION):
                    batch = session.next_batch(plan.batch_size)
                pairs = [(pair.left_id, pair.right_id) for pair in batch]
                session.submit_labels(
                    [
                        (*pair, get_label(pair) != (error_generator.random() < plan.error_rate))
                        for pair in pairs
                    ]
                )
                label_count, is_exhausted = _wait_for_training(session), not pairs
        if plan.checks_estimate:
            run.estimates[checkpoint] = check_estimate(session, get_label, true_count)
        yield checkpoint


def _wait_for_training(session: Session) -> int:
    """Wait until the fast model and any transformer cover every label. Return the label count."""
    session.status(estimate=False)
    return session.wait_for_transformer().label_count


def compute_f1(predicted: set[IdPair] | set[int], truth: set[IdPair] | set[int]) -> float:
    return 100 * pair_scores(predicted, truth).f1


def compute_cluster_f1(cluster_of: Mapping[str, Hashable], truth: set[IdPair]) -> float:
    """Return pairwise F1 from counts, since one wrong cluster can hold billions of pairs."""
    correct = sum(
        left_id in cluster_of and cluster_of[left_id] == cluster_of.get(right_id)
        for left_id, right_id in truth
    )
    return 100 * Scores(correct, count_cluster_pairs(cluster_of.values()), len(truth)).f1
