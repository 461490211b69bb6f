"""Column type inference: detect the kind of a column's values, and choose their parser."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from itertools import compress, repeat

import numpy as np

from battleship.linkage.caching import cached_property
from battleship.linkage.text.dates import normalize_date, normalize_date_or_serial
from battleship.linkage.text.designators import canonicalize_versions
from battleship.linkage.text.legal_forms import abbreviate_legal_forms
from battleship.linkage.text.normalization import (
    NOT_PLAIN_TEXT,
    PLAIN_TEXT,
    normalize_number,
    normalize_plain_texts,
    normalize_text,
)
from battleship.linkage.text.structured import is_vector_column, normalize_vector
from battleship.linkage.text.text_column import TextColumn, get_dictionary, screen_texts
from battleship.linkage.text.tokenizers import TRIGRAM_TOKENIZER
from battleship.linkage.text.units import canonicalize_quantities
from battleship.linkage.text.versions import CURRENT_VERSION, PreparationVersion

SAMPLE_SIZE = 1000
MIN_PARSED_SHARE = 0.9
# If this share of a column is formatted dates, its numbers are parsed as serial dates.
MIN_WRITTEN_DATE_SHARE = 0.05
# Fewer consecutive numbers may be years, tracks or house numbers, unless KEY_NAME matches.
MIN_ROW_NUMBER_COUNT = 20
KEY_NAME = re.compile(
    r"(\b|_)(id|idx|index|key|row|unnamed)(\b|_)|(?-i:[a-z]I[dD]$)", re.IGNORECASE
)


class FieldKind(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    PHONE = "phone"
    SET = "set"
    LOCATION = "location"
    VECTOR = "vector"
    ROW_NUMBER = "row number, ignored"


@dataclass(frozen=True)
class ValueParser:
    """Parses values of one kind and format into their normalized text."""

    kind: FieldKind
    parse: Callable[[str], str | None]
    # The stored name of a parser that comes from the settings. Empty for an inferred one.
    configured_name: str = ""
    # Normalizes the values for which `parse` returns None.
    fallback: Callable[[str], str] = normalize_text
    # If set, `normalize_value` equals this function of `normalize_text`, which is done in bulk.
    postprocess: Callable[[str], str] | None = None
    # With `postprocess`, what is done to a value before `normalize_text`.
    preprocess: Callable[[str], str] = str

    def normalize_value(self, value: str) -> str:
        parsed = self.parse(value)
        return self.fallback(value) if parsed is None else parsed

    def normalize_values(self, values: Sequence[str]) -> list[str]:
        return self.normalize_column(TextColumn.from_texts(values))[:]

    def normalize_column(self, column: TextColumn) -> TextColumn:
        values = column.dictionary
        if self.postprocess is None:
            return TextColumn(list(map(self.normalize_value, values)), column.ids)
        values = list(map(self.preprocess, values))
        is_plain = screen_texts(values, required=PLAIN_TEXT, excluded=NOT_PLAIN_TEXT).tolist()
        plain = map(self.postprocess, normalize_plain_texts(list(compress(values, is_plain))))
        normalized = [
            next(plain) if is_done else self.postprocess(self.fallback(value))
            for value, is_done in zip(values, is_plain, strict=True)
        ]
        return TextColumn(normalized, column.ids)


def create_date_parsers(version: PreparationVersion) -> list[ValueParser]:
    """Return the day-first and the month-first parser of `version`."""
    parse = normalize_date_or_serial if version.reads_serial_dates else normalize_date
    return [
        ValueParser(FieldKind.DATE, partial(parse, month_first=order)) for order in (False, True)
    ]


def _canonicalize_text(normalized_text: str) -> str:
    return canonicalize_versions(abbreviate_legal_forms(normalized_text))


TEXT_PARSER = ValueParser(FieldKind.TEXT, lambda value: None, postprocess=str)
CANONICAL_TEXT_PARSER = ValueParser(
    FieldKind.TEXT,
    lambda value: _canonicalize_text(normalize_text(value)),
    postprocess=_canonicalize_text,
)
QUANTITY_TEXT_PARSER = ValueParser(
    FieldKind.TEXT,
    lambda value: CANONICAL_TEXT_PARSER.parse(canonicalize_quantities(value)),
    postprocess=_canonicalize_text,
    preprocess=canonicalize_quantities,
)
IGNORED_PARSER = ValueParser(FieldKind.ROW_NUMBER, lambda value: "")
VECTOR_PARSER = ValueParser(FieldKind.VECTOR, normalize_vector)
DATE_PARSERS = create_date_parsers(CURRENT_VERSION)
NUMBER_PARSERS = [
    ValueParser(FieldKind.NUMBER, partial(normalize_number, decimal_comma=decimal_comma))
    for decimal_comma in (False, True)
]


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """One column of one table, with its inferred parser."""

    name: str
    values: Sequence[str]
    parser: ValueParser
    # Detected in this column's table. They are blank in `values`.
    placeholders: frozenset[str] = frozenset()

    @cached_property
    def trigram_counts(self) -> Counter[str]:
        trigrams, ids, _ = TRIGRAM_TOKENIZER.tokenize_texts(
            list(map(self.parser.normalize_value, sample_by_hash(self.values)))
        )
        return Counter(dict(zip(trigrams, np.bincount(ids).tolist(), strict=True)))

    @cached_property
    def row_number_range(self) -> range | None:
        """The range of the values if the column looks like a row counter, else None."""
        is_plausible = len(self.values) >= MIN_ROW_NUMBER_COUNT or KEY_NAME.search(self.name)
        return find_consecutive_range(self.values) if is_plausible else None


def infer_parser(values: Sequence[str]) -> ValueParser:
    """Return the parser that fits the most `values`.

    The format is chosen per column, because a single `1,299` or `03/04/1990` is ambiguous.
    """
    sampled = sample_by_hash(values)
    if is_vector_column(sampled):
        return VECTOR_PARSER
    examples = [value for value in sampled if normalize_text(value)]
    max_failures = (1 - MIN_PARSED_SHARE) * len(examples) + 1
    for parsers in (DATE_PARSERS, NUMBER_PARSERS):
        parsed_counts = [_count_parsed(parser, examples, max_failures) for parser in parsers]
        if max(parsed_counts) > MIN_PARSED_SHARE * len(examples) and (
            parsers is NUMBER_PARSERS or _has_written_dates(examples)
        ):
            return parsers[parsed_counts.index(max(parsed_counts))]
    return TEXT_PARSER


def infer_serial_dates(parser: ValueParser, values: Sequence[str]) -> ValueParser:
    """For a column aligned with dates, return a date parser if one fits, or else `parser`."""
    if parser.kind is FieldKind.DATE:
        return parser
    examples = [value for value in sample_by_hash(values) if DATE_PARSERS[0].normalize_value(value)]
    date_parser = select_best_parser(DATE_PARSERS, examples)
    return (
        date_parser
        if _count_parsed(date_parser, examples) > MIN_PARSED_SHARE * len(examples)
        else parser
    )


def select_best_parser(parsers: Sequence[ValueParser], values: Sequence[str]) -> ValueParser:
    """Return the first of `parsers` that parses the most of a sample of `values`."""
    return max(parsers, key=partial(_count_parsed, examples=sample_by_hash(values)))


def find_consecutive_range(values: Sequence[str]) -> range | None:
    """Return the range of integers that `values` is a permutation of, or None."""
    if len(values) < 2 or not all(value.isdecimal() and len(value) < 19 for value in values):
        return None
    numbers = sorted(map(int, values))
    expected_range = range(numbers[0], numbers[0] + len(numbers))
    return expected_range if numbers == list(expected_range) else None


def sample_by_hash(values: Sequence[str]) -> list[str]:
    """Return the distinct values with the lowest hashes, so that samples of two columns overlap."""
    texts = list(map(str.lower, get_dictionary(values)))
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("replace"))
    hashes = np.fromiter(map(zlib.crc32, encoded), np.uint32, len(texts))
    sorted_hashes = np.sort(hashes)
    max_hash = sorted_hashes[np.diff(sorted_hashes, prepend=-1) > 0][:SAMPLE_SIZE].max(initial=0)
    selected = {(int(hashes[index]), texts[index]) for index in np.flatnonzero(hashes <= max_hash)}
    return [text for _, text in sorted(selected)[:SAMPLE_SIZE]]


def _has_written_dates(examples: Sequence[str]) -> bool:
    """Return whether enough `examples` are formatted dates. Serials alone could be postcodes."""
    return sum(map(bool, map(normalize_date, examples))) >= MIN_WRITTEN_DATE_SHARE * len(examples)


def _count_parsed(
    parser: ValueParser, examples: Sequence[str], max_failures: float = math.inf
) -> int:
    """Return how many `examples` are parsed, or 0 as soon as more than `max_failures` fail."""
    failure_count = 0
    for text in map(parser.parse, examples):
        failure_count += not text or (parser.kind is FieldKind.DATE and text[5:7] > "12")
        if failure_count > max_failures:
            return 0
    return len(examples) - failure_count
