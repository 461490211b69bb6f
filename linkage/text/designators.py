"""Designators: the short words that tell the members of a series apart, as in Flat B or Fund II."""

import re
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.text.units import PACK_UNIT, UNITS

# Word classes. A quantity's class is FIRST_UNIT plus the index of its unit.
PLAIN_WORD, NUMBER_OR_LETTER, SERIES_NAME, FIRST_UNIT = range(4)

_ROMAN_DIGITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
_ROMAN_VALUES = {"x" * (value // 10) + _ROMAN_DIGITS[value % 10]: value for value in range(1, 40)}
_CARDINALS = "one two three four five six seven eight nine ten eleven twelve"
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
# Each group has the spellings of one generation, size or direction.
_SERIES_GROUPS = (
    "jr jnr junior,sr snr senior,xxs,xs,small,m medium,l large,xl xlarge,xxl 2xl,xxxl 3xl,aa,aaa"
)
_DIRECTION_GROUPS = "n north,e east,s south,w west,upper,lower"


def _number_groups(groups: str, start: int) -> dict[str, int]:
    numbered = enumerate(groups.split(","), start)
    return {word: value for value, group in numbered for word in group.split()}


# Higher values only identify a group of spellings.
MAX_NUMBER_VALUE = 1000
_SERIES_VALUES = _ROMAN_VALUES | _number_groups(_SERIES_GROUPS, start=MAX_NUMBER_VALUE)
_VALUES = {
    **{
        form.format(value): value
        for value in range(100)
        for form in ("{}", "{:02}", "{:03}", "{}st", "{}nd", "{}rd", "{}th")
    },
    **{w: n for words in (_CARDINALS, _ORDINALS) for n, w in enumerate(words.split(), start=1)},
    "ground": 0,
    "dozen": 12,
    **_SERIES_VALUES,
    **_number_groups(_DIRECTION_GROUPS, start=2000),
}
_CLASSES = {
    **dict.fromkeys([*_VALUES, *"abcdefghijklmnopqrstuvwxyz"], NUMBER_OR_LETTER),
    # A single letter may be an initial.
    **{word: SERIES_NAME for word in _SERIES_VALUES if len(word) > 1},
}
_DIMENSIONS = sorted({unit.base for unit in UNITS.values()})
# The class of each unit, and its size in the base unit of that class.
_UNITS = {
    PACK_UNIT: (FIRST_UNIT + len(_DIMENSIONS), 1.0),
    **{n: (FIRST_UNIT + _DIMENSIONS.index(u.base), float(u.size)) for n, u in UNITS.items()},
}
_BINARY_UNITS = ("kb", "mb", "gb")
_MAX_AMOUNT_DIGITS = 6
# One digit inside a long word is a typing or scanning error, as in `j0hnson`.
_MISTYPED_WORD = re.compile(r"(?=.{7})[a-z]+[0-9][a-z]+")


# A number that follows one of these words names a member of a series, as a Roman numeral does.
_SERIES_LABELS = frozenset(
    """book cd chapter class disc edition episode fund funds generation grade level mark mk part
    partners phase season series size stage tranche type ver version vintage vol volume""".split()  # noqa: SIM905
)
# Words that name a product's edition. They also have other meanings, so they are no designators.
_EDITION_NAMES = frozenset({"lite", "max", "mini", "plus", "pro", "ultra"})

# A lone `v` before a whole number may be a Roman numeral, as in `fund v 2019`.
_VERSION_LABEL = re.compile(r"v(?<!\Sv)(?:er(?:sion)? ?|\.|| (?=\d+\.))(?=\d\d?(?:\.\d+)*(?!\S))")
_ZERO_FRACTION = re.compile(r"(?<!\S)(\d+)\.00?(?!\S)")


def canonicalize_versions(text: str) -> str:
    """In normalized `text`, write `ver 9` for `v9`, `v 9.0` and `version 9`, and `9` for `9.0`."""
    text = _VERSION_LABEL.sub("ver ", text) if "v" in text else text
    return _ZERO_FRACTION.sub(r"\1", text) if ".0" in text else text


class WordClasses(NamedTuple):
    """Each array has a row per word."""

    classes: NDArray[np.int8]
    # Equal for `2`, `02`, `2nd`, `two` and `ii`, and for `1lb` and `16oz`. NaN for other words.
    values: NDArray[np.float32]
    is_series_label: NDArray[np.bool_]
    is_edition_name: NDArray[np.bool_]


def classify_words(words: Sequence[str], has_digit: NDArray[np.bool_]) -> WordClasses:
    classes = np.fromiter(map(_CLASSES.get, words, repeat(PLAIN_WORD)), np.int8, len(words))
    values = np.fromiter(map(_VALUES.get, words, repeat(np.nan)), np.float32, len(words))
    unclassified = np.flatnonzero(has_digit & (classes == PLAIN_WORD))
    classes[unclassified] = NUMBER_OR_LETTER
    for index in unclassified.tolist():
        suffix = words[index].lstrip("0123456789")
        if suffix in _UNITS and len(words[index]) - len(suffix) <= _MAX_AMOUNT_DIGITS:
            classes[index], size = _UNITS[suffix]
            amount = int(words[index].removesuffix(suffix))
            # 1024mb is 1gb.
            is_binary = suffix in _BINARY_UNITS and amount % 1024 == 0
            values[index] = size * (amount // 1024 * 1000 if is_binary else amount)
        elif _MISTYPED_WORD.fullmatch(words[index]):
            classes[index] = PLAIN_WORD
    is_label = np.fromiter(map(_SERIES_LABELS.__contains__, words), np.bool_, len(words))
    is_edition = np.fromiter(map(_EDITION_NAMES.__contains__, words), np.bool_, len(words))
    return WordClasses(classes, values, is_label, is_edition)
