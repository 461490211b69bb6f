"""The inputs and results of one run of a protocol."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import Any

from battleship.clients.results import Estimate


class InitialLabels(StrEnum):
    """The labels that the paper protocol starts with."""

    NO_LABELS = "0"
    SEED_LABELS = "50 + 50"
    ALL_LABELS = "all"


@dataclass(frozen=True)
class RunPlan:
    checkpoints: list[int]  # the label counts to score at, ascending
    batch_size: int
    seed: int
    settings: Mapping[str, Any] = field(default_factory=dict)
    initial_labels: InitialLabels = InitialLabels.SEED_LABELS
    error_rate: float = 0  # the share of labels that are flipped at random
    checks_estimate: bool = False
    # The rest apply to whole tables. A machine answers before the first label, and review is last.
    machine_answer_count: int = 0
    replay_file_name: str = "llm_labels.csv"
    machine_error_rate: float | None = None  # replaces the replay by the truth with these errors
    review_count: int = 0


@dataclass(frozen=True)
class EstimateCheck:
    estimate: Estimate
    true_f1: float  # over all true pairs, or over the candidates if the protocol supplies them
    # For each precision that was certified, the true precision at its threshold.
    actual_precisions: Mapping[float, float]


@dataclass(frozen=True)
class ExperimentDesign:
    """A run for each data set and seed."""

    directories: Sequence[Path]
    seeds: Sequence[int]
    base_plan: RunPlan


@dataclass
class RunResult:
    # F1 in percent, by measure and label count.
    curves: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    # The durations of each step.
    seconds: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    # By label count, if the plan has `checks_estimate`.
    estimates: dict[int, EstimateCheck] = field(default_factory=dict)
    # The pairs that the machine was asked, including those that it answered with unsure.
    machine_call_count: int = 0

    @contextmanager
    def time_step(self, step: str) -> Iterator[None]:
        started = perf_counter()
        yield
        self.seconds[step].append(perf_counter() - started)
