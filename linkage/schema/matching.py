"""Schema matching: align columns by name, then by alternately matching records and columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.options.alignment import AlignmentOptions
from battleship.linkage.schema.column_agreement import (
    AgreementEstimator,
    ColumnAgreement,
    Matrix,
    TableSample,
)
from battleship.linkage.schema.column_similarity import (
    compute_name_equality,
    compute_name_similarity,
    compute_value_similarity,
)
from battleship.linkage.schema.columns import ColumnProfile
from battleship.linkage.schema.scripts import detect_main_script, learn_transliteration

SAMPLE_ROWS, SAMPLE_CELLS = 25_000, 250_000
MAX_ROUNDS = 5
MIN_KAPPA = 0.03
# This many matches with a kappa significantly below this one refute a pair of similar columns.
REFUTING_COUNT, REFUTING_KAPPA = 20, 0.3
MIN_TOTAL_KAPPA, MIN_SHARED_WORDS = 1.5, 4
MIN_SIMILARITY = 0.2
# Each trial fits a transliteration to two columns, which takes up to a second.
MAX_SCRIPT_TRIALS = 9
SIMILARITY_WEIGHT, NAME_WEIGHT = 0.3, 0.1


class AlignmentSource(StrEnum):
    """The evidence that aligned a column, from the most to the least reliable."""

    SETTINGS = "settings"
    NAME = "name"
    RECORDS = "matching records"
    VALUES = "similar values"


@dataclass(eq=False)
class ColumnGroup:
    """Corresponding columns by table index, and the least reliable evidence for any of them."""

    columns: dict[int, ColumnProfile]
    alignment_source: AlignmentSource | None = None

    def add_column(self, index: int, column: ColumnProfile, source: AlignmentSource) -> None:
        self.columns[index] = column
        self.alignment_source = max(
            source, self.alignment_source or source, key=list(AlignmentSource).index
        )


def match_schemas(
    tables: Sequence[Sequence[ColumnProfile]], options: AlignmentOptions
) -> list[ColumnGroup]:
    """Return the groups of corresponding columns. Each table is matched with those before it."""
    configured = options.resolve_columns([[column.name for column in table] for table in tables])
    groups: list[ColumnGroup] = []
    by_setting: dict[int, ColumnGroup] = {}
    for index, table in enumerate(tables):
        settings = {
            field[index]: field_index
            for field_index, field in enumerate(configured)
            if index in field
        }
        is_free = np.outer(
            [group not in by_setting.values() for group in groups],
            [column.name not in settings for column in table],
        ).astype(bool)
        partners = (
            _find_partner_groups(groups, table, is_free, options.method) if is_free.any() else {}
        )
        for column_index, column in enumerate(table):
            field_index = settings.get(column.name, -1)
            if column_index in partners:
                known, source = partners[column_index]
                groups[known].add_column(index, column, source)
            elif field_index in by_setting:
                by_setting[field_index].add_column(index, column, AlignmentSource.SETTINGS)
            else:
                groups.append(ColumnGroup({index: column}))
                if field_index >= 0:
                    by_setting[field_index] = groups[-1]
    return groups


def _find_partner_groups(
    groups: Sequence[ColumnGroup],
    table: Sequence[ColumnProfile],
    is_free: NDArray[np.bool_],
    method: str,
) -> dict[int, tuple[int, AlignmentSource]]:
    """Return the group index and the alignment source of each matched column of `table`."""
    known = [list(group.columns.values()) for group in groups]
    is_named = _solve_assignment(compute_name_equality(known, table, method) * is_free)
    partners = {
        column_index: (group, AlignmentSource.NAME)
        for group, column_index in np.argwhere(is_named).tolist()
    }
    is_free = is_free & ~is_named.any(axis=0) & ~is_named.any(axis=1, keepdims=True)
    if method == "names" or not is_free.any():
        return partners
    value_similarity = compute_value_similarity(known, table)
    name_similarity = compute_name_similarity(known, table)
    prior_scores = SIMILARITY_WEIGHT * value_similarity + NAME_WEIGHT * name_similarity
    estimator = AgreementEstimator(
        _sample_tables([group.columns for group in groups]),
        _sample_tables([{0: column} for column in table]),
    )
    weights, is_aligned = is_named.astype(float), is_named
    for _ in range(MAX_ROUNDS):
        agreement = estimator.estimate_agreement(weights)
        is_confirmed, is_refuted = _classify_agreement(agreement)
        is_plausible = is_free & (is_confirmed | (value_similarity >= MIN_SIMILARITY) & ~is_refuted)
        scores = (agreement.kappa - agreement.standard_error).clip(min=0) + prior_scores
        previous, is_aligned = is_aligned, is_named | _solve_assignment(scores * is_plausible)
        if (previous == is_aligned).all():
            break
        weights = agreement.kappa * (is_aligned & is_confirmed)
    for group, column_index in np.argwhere(is_aligned & is_free).tolist():
        is_by_records = is_confirmed[group, column_index]
        source = AlignmentSource.RECORDS if is_by_records else AlignmentSource.VALUES
        partners[column_index] = group, source
    is_free &= ~is_aligned.any(axis=0) & ~is_aligned.any(axis=1, keepdims=True)
    for group, column_index in _align_across_scripts(known, table, is_free, prior_scores):
        partners[column_index] = group, AlignmentSource.RECORDS
    return partners


def _align_across_scripts(
    known: Sequence[Sequence[ColumnProfile]],
    table: Sequence[ColumnProfile],
    is_free: NDArray[np.bool_],
    prior_scores: Matrix,
) -> list[tuple[int, int]]:
    """Return pairs of a free group and a free column whose values transliterate each other."""
    get_script = cache(lambda column: detect_main_script(column.values))
    trials = [
        (group, index)
        for group, index in np.argwhere(is_free).tolist()
        if len({get_script(known[group][0]), get_script(table[index])} - {""}) == 2
    ]
    trials.sort(key=lambda trial: -prior_scores[trial])
    scores = np.zeros(is_free.shape)
    for group, index in trials[:MAX_SCRIPT_TRIALS]:
        if model := learn_transliteration([known[group][0].values, table[index].values]):
            scores[group, index] = model.training_pair_count
    return [(group, index) for group, index in np.argwhere(_solve_assignment(scores)).tolist()]


def _classify_agreement(agreement: ColumnAgreement) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return masks of the column pairs that the matching records confirm and refute."""
    error_margin = 2 * agreement.standard_error
    is_confirmed = agreement.kappa - error_margin >= MIN_KAPPA
    is_refuted = (agreement.kappa + error_margin < REFUTING_KAPPA) & (
        agreement.count >= REFUTING_COUNT
    )
    # Non-matches agree on the one value that retrieved them, and on little else.
    agreeing_columns = agreement.kappa[_solve_assignment(agreement.kappa * is_confirmed)].sum()
    are_matches = agreeing_columns >= MIN_TOTAL_KAPPA or agreement.shared_words >= MIN_SHARED_WORDS
    return is_confirmed & are_matches, is_refuted & are_matches


def _solve_assignment(scores: Matrix) -> NDArray[np.bool_]:
    """Return a mask of the one-to-one assignment with the highest total of positive `scores`."""
    is_positive = scores > 0
    if all((is_positive.sum(axis) <= 1).all() for axis in (0, 1)):
        return is_positive
    # Imported lazily: it takes 0.15 s, and tables with equal column names never need it.
    from scipy.optimize import linear_sum_assignment

    is_chosen = np.zeros(scores.shape, dtype=bool)
    is_chosen[linear_sum_assignment(scores, maximize=True)] = True
    return is_chosen & is_positive


def _sample_tables(groups: Sequence[dict[int, ColumnProfile]]) -> TableSample:
    """Return sampled rows of the groups' tables, concatenated. Row number columns are blank."""
    lengths = {index: len(column.values) for group in groups for index, column in group.items()}
    step = 1 + sum(lengths.values()) // min(SAMPLE_ROWS, SAMPLE_CELLS // len(groups))

    def sample_column(column: ColumnProfile | None, length: int) -> list[str]:
        if column is None or column.row_number_range:
            return [""] * len(range(0, length, step))
        return column.parser.normalize_values(column.values[::step])

    return [
        [
            value
            for index, length in lengths.items()
            for value in sample_column(group.get(index), length)
        ]
        for group in groups
    ]
