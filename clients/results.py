"""The result types that the client returns."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from battleship.clients.flat_table import FlatTable, Tabular, iter_field_columns
from battleship.clients.html_tables import MAX_FIELDS, render_fields, render_table

type Values = dict[str, str]

# The value of `Label.is_match` for each `Vote.answer` other than "withdrawn".
IS_MATCH_BY_ANSWER = {"match": True, "non_match": False, "unsure": None}


class _Summary(Tabular):
    """A dataclass that converts to a table of one row, and that a notebook shows by field."""

    __slots__ = ()

    def iter_flat_tables(self) -> Iterator[FlatTable]:
        yield list(iter_field_columns(type(self), self))

    def _repr_html_(self) -> str:
        return render_fields(self)


@dataclass(frozen=True, slots=True)
class Record:
    table: str
    id: str
    values: Values


@dataclass(frozen=True, slots=True)
class Reason:
    kind: str  # such as "column", "shared_token", "unshared_token" or "context"
    name: str  # the column, token or rule, where the kind has one
    log_odds: float  # positive is towards a match

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ')} {self.name}".rstrip() + f" {self.log_odds:+.2f}"


@dataclass(frozen=True, slots=True)
class Prediction:
    probability: float
    is_match: bool
    source: str  # "label", "context" or "pair_score"
    band: str  # "accept", "review" or "reject"
    model_version: int = field(compare=False)
    reasons: tuple[Reason, ...] = ()  # the strongest first. Empty without `explain`.


@dataclass(frozen=True, slots=True)
class Pair:
    """With more than two tables, an id starts with its table, as in `crm:17`."""

    left_id: str
    right_id: str
    left: Values
    right: Values
    left_table: str
    right_table: str

    def _repr_html_(self) -> str:
        rows = (
            [name, self.left.get(name), self.right.get(name)] for name in self.left | self.right
        )
        caption = f"{type(self).__name__} {self.left_id}, {self.right_id}"
        return render_table(["", self.left_table, self.right_table], rows, caption, MAX_FIELDS)


@dataclass(frozen=True, slots=True)
class ScoredPair(Pair):
    probability: float
    is_match: bool
    source: str
    band: str
    purpose: str  # in a batch, why it was selected: "", "conflict", "split", "merge" and so on
    pair_key: str = ""  # in a batch: see `submit_labels`


@dataclass(frozen=True, slots=True)
class PairVector:
    left_id: str
    right_id: str
    vector: list[float]


@dataclass(frozen=True, slots=True)
class Vote:
    labeler: str
    answer: str  # "match", "non_match", "unsure" or "withdrawn"
    time: datetime
    # Whether `import_labels` or `start_session` stored it. Archives do not keep this.
    imported: bool = field(default=False, compare=False)
    outdated: bool = False  # a record was materially updated since, so the vote does not count
    labeler_type: str = "human"  # or "machine"
    confidence: float | None = None
    reason: str = ""  # erased when a record of the pair is updated or removed


@dataclass(frozen=True, slots=True)
class Label(Pair):
    is_match: bool | None  # people's decision: None without votes, or tied, unsure or outdated ones
    in_conflict: bool
    votes: list[Vote]


class Cluster(list[Record]):
    def __init__(self, id: str, records: Iterable[Record] = ()) -> None:
        super().__init__(records)
        self.id = id


@dataclass(frozen=True, slots=True)
class TableSummary:
    name: str
    id_column: str  # empty where the rows were numbered
    columns: list[str]
    hidden: frozenset[str]
    record_count: int


@dataclass(frozen=True, slots=True)
class Field:
    """Columns that the model compares: one name for each table, empty where a table has none."""

    columns: list[str]
    kind: str
    weight: float  # its importance in the current model, from 0 to 1
    basis: str = ""  # "settings", "name", "matching records" or "similar values"


@dataclass(frozen=True, slots=True)
class Agreement:
    pair_count: int  # the number of pairs that two labelers have answered
    agreed_count: int
    kappa: float | None  # None while all answers are equal


@dataclass(frozen=True, slots=True)
class LabelerSummary:
    labeler: str
    labeler_type: str  # "human" or "machine"
    vote_count: int
    sensitivity: float  # the estimated share of its true matches that it answered with match
    specificity: float  # the same for non-matches


@dataclass(frozen=True, slots=True)
class TransformerStatus:
    state: str  # "needs_labels", "training", "ready", "cancelled" or "failed"
    stage: str
    done: int
    total: int  # 0 where it is not known
    error: str
    label_count: int  # the number of labels that the current transformer covers
    weight: float
    epoch: int
    device: str


@dataclass(frozen=True, slots=True)
class Estimate(_Summary):
    """The estimated quality over all true pairs, from 0 to 1, with 90% intervals."""

    f1: float
    f1_low: float
    f1_high: float
    precision: float
    precision_low: float
    precision_high: float
    recall: float
    recall_low: float
    recall_high: float
    expected_gain: float  # the F1 that 100 more labels are expected to add
    more_labels_help: bool
    audit_count: int  # the number of labels on randomly sampled pairs
    blocking_recall: float  # the share of the true pairs that blocking kept
    blocking_recall_low: float
    blocking_recall_high: float
    is_recall_bounded: bool  # False if many matches may be unlike any that were found
    caveats: tuple[str, ...]  # what limits the estimate, and why
    review_count: int  # the number of candidates in the review band


@dataclass(frozen=True, slots=True)
class Certificate(_Summary):
    threshold: float  # keep the matches whose probability is at least this
    match_count: int
    least_precision: float  # with 95% confidence
    recall: float


@dataclass(frozen=True, slots=True)
class Status(_Summary):
    id: str
    name: str
    create_time: datetime
    state: str  # "preparing", "ready", "training" or "failed"
    stage: str
    error: str
    tables: list[TableSummary]
    fields: list[Field]
    data_version: int
    model_version: int
    serving_version: int | None  # the pinned one that `predict` uses
    candidate_count: int
    reduction_ratio: float  # the share of all possible pairs that are not candidates
    label_count: int
    match_label_count: int
    undecided_count: int
    conflict_count: int
    agreement: Agreement | None
    estimate: Estimate | None
    transformer: TransformerStatus | None  # None for the fast matcher
    learned: list[str]  # the hyperparameters, and the rules or weights, of `rules.learner`
    machine_answer_count: int  # the pairs with a machine's vote. The other counts cover people
    labelers: list[LabelerSummary]


class Progress(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None


type ProgressCallback = Callable[[Progress], None]


@dataclass(frozen=True, slots=True)
class Change(_Summary):
    data_version: int
    added: int
    # Counts only the records whose values changed.
    updated: int
    removed: int
    # Whether the index and the statistics are rebuilt, as for a new session.
    rebuilt: bool
    # The ids assigned to added records, in a table without an id column.
    new_ids: list[str]
    added_columns: list[str]
    # Pairs with people's votes that lost a record, or whose record changed materially.
    removed_label_count: int
    outdated_label_count: int
    removed_validation_label_count: int
    # Pairs whose machine votes were removed or outdated.
    lost_machine_answer_count: int
    # These lists are shorter than their counts past 3 MB in all, and empty after a retried call.
    added_ids: list[str] = field(repr=False)
    updated_ids: list[str] = field(repr=False)
    removed_ids: list[str] = field(repr=False)
    # (left id, right id, the decision before the change), as `submit_labels` takes them.
    removed_labels: list[tuple[str, str, bool | None]] = field(repr=False)
    outdated_labels: list[tuple[str, str, bool | None]] = field(repr=False)

    @property
    def has_complete_lists(self) -> bool:
        return (
            len(self.added_ids) == self.added
            and len(self.updated_ids) == self.updated
            and len(self.removed_ids) == self.removed
            and len(self.removed_labels) == self.removed_label_count
            and len(self.outdated_labels) == self.outdated_label_count
        )


@dataclass(frozen=True, slots=True)
class Quality:
    precision: float
    recall: float
    f1: float
    correct_count: int  # the counts are 0 for B-cubed
    found_count: int
    true_count: int


@dataclass(frozen=True, slots=True)
class Mistake(Pair):
    kind: str  # "false_match", "missed_match" or "lost_in_blocking"
    probability: float | None  # None where it was lost in blocking


@dataclass(frozen=True, slots=True)
class Evaluation(_Summary):
    """Metrics against a gold standard. Those that labeled pairs cannot determine are None."""

    gold_kind: str  # "matches", "partial_matches", "labels" or "entities"
    pairs: Quality
    b_cubed: Quality | None
    exact_clusters: Quality | None
    reduction_ratio: float
    pairs_completeness: float
    pairs_quality: float | None
    sweep: dict[float, Quality]  # by threshold
    mistakes: list[Mistake]
    labeled_count: int  # the number of evaluated pairs that the session has a label for
    model_version: int


@dataclass(frozen=True, slots=True)
class SampledPair(Pair):
    is_corner_case: bool


class RecordKey(NamedTuple):
    table: str
    id: str


class LabelCount(int):
    """The session's number of decided pairs, with what `skip_stale` left out of a submission."""

    skipped_count: int
    stale_ids: list[RecordKey]


@dataclass(frozen=True, slots=True)
class MergedRecord:
    cluster_id: str
    record_count: int
    values: Values
    origins: dict[str, RecordKey]  # for each value that is not blank


@dataclass(frozen=True, slots=True)
class SuspectLabel(Label):
    suspicion: float  # the out-of-fold probability of the opposite answer


@dataclass(frozen=True, slots=True)
class Hit(Record):
    """A stored record, with its pair score against the query record of `look_up`."""

    probability: float
    is_match: bool
    band: str
    model_version: int


@dataclass(frozen=True, slots=True)
class ModelVersion:
    version: int
    create_time: datetime
    vote_count: int
    pinned: bool  # kept until it is unpinned
    serving: bool  # whether `predict` uses it by default
