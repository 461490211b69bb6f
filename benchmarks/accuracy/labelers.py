"""A simulated machine labeler and a simulated reviewer, for the whole-table protocol."""

import random
from collections.abc import Callable
from pathlib import Path

from battleship.benchmarks.common import datasets
from battleship.benchmarks.common.datasets import IdPair, WholeTables
from battleship.benchmarks.common.runs import RunPlan
from battleship.clients import Session

MACHINE_BATCH_SIZE = 50
REVIEW_BATCH_SIZE = 10
# Ends a replay whose file covers few of the selected pairs.
MAX_CALLS_PER_ANSWER = 5

type GetAnswer = Callable[[IdPair], bool | None]


def create_machine(data: WholeTables, directory: Path, plan: RunPlan) -> GetAnswer:
    """Return the recorded answers, or with `plan.machine_error_rate` the truth with errors."""
    if (error_rate := plan.machine_error_rate) is not None:
        generator = random.Random(f"machine {plan.seed}")
        return lambda pair: data.is_match(pair) != (generator.random() < error_rate)
    recorded = datasets.read_id_labels(directory / plan.replay_file_name)
    answers = {data.normalize_pair(*pair): is_match for pair, is_match in recorded}
    return lambda pair: answers.get(data.normalize_pair(*pair))


def label_as_machine(session: Session, get_answer: GetAnswer, answer_budget: int) -> int:
    """Submit `answer_budget` answers, and return the call count, which includes unsure ones."""
    answer_count = call_count = 0
    while answer_count < answer_budget and call_count < MAX_CALLS_PER_ANSWER * answer_budget:
        size = min(MACHINE_BATCH_SIZE, answer_budget - answer_count)
        if not (batch := session.next_batch(size, "machine", labeler_type="machine")):
            break
        pairs = [(pair.left_id, pair.right_id) for pair in batch]
        answers = [(*pair, get_answer(pair)) for pair in pairs]
        # Which pairs the file lacks depends on their class, which the server must not learn from.
        confidences = [0.0 if is_match is None else None for *_, is_match in answers]
        session.submit_labels(answers, "machine", labeler_type="machine", confidences=confidences)
        answer_count += sum(is_match is not None for *_, is_match in answers)
        call_count += len(answers)
    return call_count


def answer_review(session: Session, get_answer: GetAnswer, answer_budget: int) -> None:
    """Answer review batches as the labeler of the earlier answers, whose votes these replace."""
    for start in range(0, answer_budget, REVIEW_BATCH_SIZE):
        batch = session.next_batch(min(REVIEW_BATCH_SIZE, answer_budget - start), review=True)
        pairs = [(pair.left_id, pair.right_id) for pair in batch]
        session.submit_labels([(*pair, get_answer(pair)) for pair in pairs])
