"""Decide whether an update may have made a record describe a different entity."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import OSA
from rapidfuzz.process import extractOne

from battleship.linkage.text.dates import normalize_date_or_serial
from battleship.linkage.text.normalization import (
    normalize_number,
    normalize_text,
    remove_separators,
)
from battleship.linkage.text.typed_values import is_same_value

# A value changes materially if this share of its old and new words has no counterpart.
MATERIAL_WORD_SHARE = 0.2
# In shorter words, one edit is more likely another word than a typo.
MIN_TYPO_WORD_LENGTH = 4
# The search for typos is quadratic in the changed words. More than this many are material.
MAX_CHANGED_WORDS = 100
# Integers with this many digits are identifiers. Other numbers are quantities, such as prices.
MIN_IDENTIFIER_DIGITS = 5
# Codes such as 12E400 and 13E400 are equal as floats.
_EXPONENT = re.compile(r"\de", re.IGNORECASE)


def is_material_change(old_values: Iterable[str], new_values: Iterable[str]) -> bool:
    """Return whether the update may have changed the record's entity.

    It has not if it only fixes formatting or typos, changes quantities, or fills or clears values,
    and at least one value still identifies the record.
    """
    value_pairs = [
        (old, old if old == new or _is_reformatted(old, new) else new)
        for old, new in zip(old_values, new_values, strict=True)
    ]
    changes = [(old, new) for old, new in value_pairs if old != new]
    if all(normalize_text(old) == normalize_text(new) for old, new in changes):
        return False
    comparable = [
        (old, new)
        for old, new in changes
        if normalize_text(old) and normalize_text(new) and not _is_quantity_change(old, new)
    ]
    if not comparable:
        return not any(normalize_text(old) for old, new in value_pairs if old == new)
    return any(
        _is_different_text(normalize_text(old), normalize_text(new)) for old, new in comparable
    )


def _is_reformatted(old: str, new: str) -> bool:
    """Return whether both texts denote the same number, boolean, date or time."""
    return not _parse_dates(old).isdisjoint(_parse_dates(new)) or any(
        typed and not _EXPONENT.search(typed) and is_same_value(stored, typed)
        for stored, typed in ((old, new), (new, old))
    )


def _parse_dates(text: str) -> set[str]:
    """Return the dates that `text` may denote, with the day or the month first."""
    dates = (normalize_date_or_serial(text, month_first=first) for first in (False, True))
    return set(filter(None, dates))


def _is_quantity_change(old: str, new: str) -> bool:
    return _is_quantity(old) and _is_quantity(new)


def _is_quantity(value: str) -> bool:
    digits = value.strip().removeprefix("+").replace(" ", "").removesuffix(".0")
    is_identifier = digits.isdigit() and len(digits) >= MIN_IDENTIFIER_DIGITS
    return not is_identifier and normalize_number(value) is not None


def _is_different_text(old: str, new: str) -> bool:
    if remove_separators(old) == remove_separators(new):
        return False
    old_words, new_words = (set(map(remove_separators, text.split())) for text in (old, new))
    removed, added = old_words - new_words, new_words - old_words
    # K-200 and K-300 differ by one character, and are different products.
    is_code_replaced = _has_digit(removed) and _has_digit(added)
    if is_code_replaced or len(removed) + len(added) > MAX_CHANGED_WORDS:
        return True
    changed_count = _count_non_typos(removed, added) + _count_non_typos(added, removed)
    return changed_count >= MATERIAL_WORD_SHARE * (len(old_words) + len(new_words))


def _has_digit(words: set[str]) -> bool:
    return any(character.isdigit() for word in words for character in word)


def _count_non_typos(words: set[str], others: set[str]) -> int:
    """Return the number of `words` that are not one edit away from any of `others`."""
    long_others = [other for other in others if len(other) >= MIN_TYPO_WORD_LENGTH]
    return sum(
        extractOne(
            word,
            others if len(word) >= MIN_TYPO_WORD_LENGTH else long_others,
            scorer=OSA.distance,
            score_cutoff=1,
        )
        is None
        for word in words
    )
