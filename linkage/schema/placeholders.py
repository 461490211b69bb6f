"""Placeholders: values that stand for a missing one, detected by their form or their frequency."""

import re
from collections.abc import Collection, Sequence
from itertools import compress, islice
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached
from numpy.typing import NDArray

from battleship.linkage.arrays import factorize_texts
from battleship.linkage.records import Table
from battleship.linkage.schema.key_formats import has_key_format
from battleship.linkage.schema.word_cosine import compute_mean_trigram_cosine, sample_evenly
from battleship.linkage.text.dates import normalize_date
from battleship.linkage.text.normalization import MISSING_MARKER
from battleship.linkage.text.text_column import (
    TextColumn,
    replace_texts,
    screen_texts,
)

# A frequent placeholder is one of the first MAX_OUTLIERS values of its column by count, and occurs
# at least MIN_OUTLIER_COUNT times and MIN_OUTLIER_RATIO times as often as any value after those.
MAX_OUTLIERS, MIN_OUTLIER_COUNT, MIN_OUTLIER_RATIO = 10, 5, 3
# The rest of the column identifies records: it has this many distinct values, and none fills more
# than MAX_VALUE_SHARE of it. This protects categories, such as the largest city.
MIN_DISTINCT_VALUES, MAX_VALUE_SHARE = 20, 0.01
# Duplicates repeat a value this often in a table of any size.
DUPLICATE_COUNT = 3
# Trigram similarity above chance, as a share of the possible excess, from which records agree.
MIN_AGREEMENT = 0.1
MAX_CHANCE_SIMILARITY = 0.5
MAX_COMPARED_COLUMNS = 20

_MAX_LENGTH = 60
_PHRASE = (
    r"undefined|unspecified|unavailable|unk|tb[ad]|x{4,}|n\. ?a\.?|k\. ?a\.|no (?:data|value)"
    r"|not[ _](?:available|applicable|provided|specified|given|known|stated|set|recorded)"
)
_FORM = re.compile(
    "|".join([
        MISSING_MARKER.pattern,
        _PHRASE,
        # Without brackets these are also names and titles.
        rf"[<(\[](?:{_PHRASE}|n/?a|na[nt]|null|none|nil|unknown|missing|blank|empty)[>)\]]",
        r"(?-i:NaT)|-nan|\[object object\]|-?1\.#(?:ind|qnan)",
        r"(?:no|none|null|na|unknown|no[-_.]?e?mail)@[\w.-]+|test@test\.\w+",
    ]),
    re.IGNORECASE,
)  # fmt: skip
# Without a decimal mark, unless it occurs twice as in 000.000.0000.
_DIGIT_GROUPS = re.compile(r"(?:\+\d{1,3}[ -]|\+|1-)?([\d ()/-]+|\d+(?:\.\d+){2,})", re.ASCII)
_DIGIT_SEPARATORS = str.maketrans("", "", " ()/-.")
_FILLER_DIGITS = re.compile(r"0{4,}|(\d)\1{6,}|0?1234567890?")
# The first and last dates of spreadsheets, databases and Unix time.
_SENTINEL_DATES = frozenset(
    [
        "0000-00-00",
        "0001-01-01",
        "1753-01-01",
        "1800-01-01",
        "1899-12-30",
        "1899-12-31",
        "1900-01-00",
        "1900-01-01",
        "1970-01-01",
        "2999-12-31",
        "9999-01-01",
        "9999-09-09",
        "9999-12-31",
        "9999-99-99",
    ]
)
_SENTINEL_YEAR = re.compile("|".join(sorted({date[:4] for date in _SENTINEL_DATES})))
_TWO_LETTER_CODE = re.compile("[A-Z]{2}")
# An RE2 pattern that is found in all printable ASCII for which `has_placeholder_form` is true.
_POSSIBLE_FORM = "|".join([
    f"(?i:^ *(?:{_FORM.pattern}) *$)",
    _SENTINEL_YEAR.pattern,
    *(r"\W*".join(digits) for digits in ["1234567", "0000", *(7 * digit for digit in "123456789")]),
])  # fmt: skip


def has_placeholder_form(value: str) -> bool:
    """Return whether `value` is a placeholder in any column, like `<NA>` or `000-000-0000`."""
    value = value.strip()
    if len(value) > _MAX_LENGTH:
        return False
    if _FORM.fullmatch(value):
        return True
    groups = _DIGIT_GROUPS.fullmatch(value)
    if groups and _FILLER_DIGITS.fullmatch(groups[1].translate(_DIGIT_SEPARATORS)):
        return True
    return bool(_SENTINEL_YEAR.search(value)) and any(
        normalize_date(value, month_first=order) in _SENTINEL_DATES for order in (False, True)
    )


def blank_placeholders(values: Sequence[str], detected: Collection[str]) -> Sequence[str]:
    """Return `values` with those in `detected` or of a placeholder's form replaced by ""."""
    column = TextColumn.from_texts(values)
    forms = _find_stored_forms(column) if column is values else _find_forms(column)
    placeholders = forms.union(detected) - {""}
    if placeholders.isdisjoint(column.dictionary):
        return values
    return replace_texts(values, lambda value: "" if value in placeholders else value)


def _find_forms(column: TextColumn) -> frozenset[str]:
    """Return the values of `column` that have a placeholder's form."""
    values = column.dictionary
    is_ordinary = screen_texts(values, required="^[ -~]*$", excluded=_POSSIBLE_FORM)
    return frozenset(filter(has_placeholder_form, compress(values, (~is_ordinary).tolist())))


# Schema inference and the corpus blank the same columns.
_find_stored_forms = cached(WeakKeyDictionary(), key=lambda column: column)(_find_forms)


def detect_placeholders(table: Table) -> dict[str, frozenset[str]]:
    """Return, per column, the raw values whose frequency or context marks them as placeholders."""
    return {name: _detect_in_column(table, name) for name in table.columns}


def _detect_in_column(table: Table, name: str) -> frozenset[str]:
    values = TextColumn.from_texts(table.columns[name])
    keys, key_ids = factorize_texts(list(map(str.casefold, map(str.strip, values.dictionary))))
    key_ids = key_ids[values.ids]
    # R writes NA for a missing value. Among two-letter codes it is Namibia or North America.
    codes = [value for value in set(sample_evenly(values)) if value not in ("", "NA")]
    has_codes = 2 * sum(map(bool, map(_TWO_LETTER_CODE.fullmatch, codes))) > len(codes)
    detected = set() if has_codes else {"NA"}
    for outlier in _find_outliers(keys, np.bincount(key_ids)):
        rows, other_rows = (
            np.flatnonzero(mask).tolist() for mask in (key_ids == outlier, key_ids != outlier)
        )
        if _has_no_agreement_elsewhere(table, name, sample_evenly(rows), sample_evenly(other_rows)):
            detected.update(values[row] for row in rows)
    return frozenset(detected)


def _find_outliers(keys: Sequence[str], counts: NDArray[np.intp]) -> list[int]:
    """Return the indices of the `keys` that are far more frequent than the other identifiers."""
    frequent = np.argsort(-counts, kind="stable")[: 10 * MAX_OUTLIERS].tolist()
    ranked = [index for index in frequent if not has_placeholder_form(keys[index])]
    remaining_count = counts.sum() - counts[frequent].sum() + counts[ranked].sum()
    outlier_count = 0
    for index in range(1, min(MAX_OUTLIERS, len(ranked) - MIN_DISTINCT_VALUES) + 1):
        count, next_count = counts[ranked[index - 1]], counts[ranked[index]]
        remaining_count -= count
        is_identifying = next_count <= max(DUPLICATE_COUNT, MAX_VALUE_SHARE * remaining_count)
        if is_identifying and count >= max(MIN_OUTLIER_COUNT, MIN_OUTLIER_RATIO * next_count):
            outlier_count = index
    return ranked[:outlier_count]


def _has_no_agreement_elsewhere(
    table: Table, name: str, rows: Sequence[int], other_rows: Sequence[int]
) -> bool:
    """Return whether `rows` are no more similar than `other_rows` in most columns but `name`."""
    columns = (values for other, values in table.columns.items() if other != name)
    disagreements = []
    for values in islice(columns, MAX_COMPARED_COLUMNS):
        outlier_values, other_values = (
            blank_placeholders([values[row] for row in sample], ()) for sample in (rows, other_rows)
        )
        similarity, chance = (
            compute_mean_trigram_cosine(outlier_values),
            compute_mean_trigram_cosine(other_values),
        )
        # Blank and constant columns show nothing, and keys differ even between duplicates.
        if similarity is None or chance is None or chance > MAX_CHANCE_SIMILARITY:
            continue
        if not has_key_format([*outlier_values, *other_values]):
            disagreements.append(similarity - chance < MIN_AGREEMENT * (1 - chance))
    return 2 * sum(disagreements) > len(disagreements)
