"""Rewrites a column of dates or numbers in one format, whatever format each table has.

Codes that look like numbers stay text. So do dates whose order of day and month is unknown.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

from battleship.linkage.errors import DataError
from battleship.linkage.options.preparation import ColumnOptions
from battleship.linkage.preparation.parsers import create_configured_parsers
from battleship.linkage.schema.columns import MIN_WRITTEN_DATE_SHARE, ValueParser
from battleship.linkage.schema.placeholders import has_placeholder_form
from battleship.linkage.schema.word_cosine import sample_evenly
from battleship.linkage.text.dates import normalize_date

type ColumnType = Literal["string", "integer", "float", "date", "timestamp", "utc_timestamp"]
# The parsed form of each distinct value of one table that has one.
type Parsed[T] = dict[str, T]

MIN_PARSED_SHARE = 0.75
# A float64 reproduces this many decimal digits, and an int64 holds that many.
MAX_FLOAT_DIGITS, MAX_INTEGER_DIGITS = 17, 18
MIN_FIXED_CODE_DIGITS, MIN_LONG_CODE_DIGITS = 4, 7

_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", re.ASCII)
_YEAR = re.compile(r"1[5-9]\d\d|20\d\d")
_CODE_START = re.compile(r"\s*(?:0\d|\+[\d ]{7})")
_DIGIT = re.compile(r"\d")
_NUMERIC_CHARACTERS = re.compile(r"[-+\d\s.,'’]|(?<=\d)e(?=[-+])")
_CURRENCY_SIGNS = {"usd": "$", "eur": "€", "gbp": "£", "jpy": "¥"}


class TypedColumn(NamedTuple):
    type: ColumnType
    # Per table. A value that is not of the type is blank.
    values: Sequence[Sequence[str]]


def convert_column(
    columns: Sequence[Sequence[str]],
    cluster_ids: Sequence[Sequence[int]],
    options: ColumnOptions | None,
) -> TypedColumn:
    """Convert one column of each table. `options` sets the kind, which is otherwise inferred."""
    converters = {"date": _convert_dates, "number": _convert_numbers}
    distinct = _list_distinct_values(columns)
    sample = [value for values in distinct for value in sample_evenly(values)]
    sample = [value for value in sample if not is_placeholder(value)]
    for kind in [options.kind] if options else converters:
        if kind not in converters or not sample:
            continue
        parsers = create_configured_parsers(options or ColumnOptions("column", kind))  # type: ignore[arg-type]
        source = _Source(columns, cluster_ids, distinct, sample, is_inferred=not options)
        if converted := converters[kind](source, parsers):
            column_type, parsed = converted
            return TypedColumn(column_type, _replace_values(columns, parsed))
    return TypedColumn("string", columns)


def cast_column(
    columns: Sequence[Sequence[str]],
    cluster_ids: Sequence[Sequence[int]],
    options: ColumnOptions,
    column_type: ColumnType,
) -> TypedColumn:
    """Like `convert_column`, to `column_type`. A value that the type cannot hold is blank."""
    if column_type == "string":
        return TypedColumn(column_type, columns)
    kind: Literal["number", "date"] = "number" if column_type in ("integer", "float") else "date"
    parsers = create_configured_parsers(
        options if options.kind == kind else ColumnOptions(options.column, kind)
    )
    source = _Source(columns, cluster_ids, _list_distinct_values(columns), (), is_inferred=False)
    if kind == "number":
        numbers, _ = source.parse([parser.parse for parser in parsers])
        parsed = [
            {value: number for value, number in table.items() if _fits_type(number, column_type)}
            for table in numbers
        ]
    else:
        moments, has_tie = source.parse([partial(_parse_datetime, parser) for parser in parsers])
        if has_tie:
            raise DataError(
                f"The column {options.column!r:.200} cannot have the type {column_type}, because "
                "the order of day and month in its values is unknown. Give it the type string."
            )
        parsed = _format_moments(moments, column_type)
    return TypedColumn(column_type, _replace_values(columns, parsed))


def is_placeholder(value: str) -> bool:
    """Also for NA, which is no code in a column of dates or numbers."""
    return has_placeholder_form(value) or value.strip() == "NA"


class _Source(NamedTuple):
    columns: Sequence[Sequence[str]]
    cluster_ids: Sequence[Sequence[int]]
    distinct: Sequence[Sequence[str]]
    sample: Sequence[str]  # of the distinct values of all tables, without placeholders
    is_inferred: bool

    def is_parsed_by(self, parsers: Sequence[Callable[[str], object]]) -> bool:
        parsed_count = sum(any(parse(value) for parse in parsers) for value in self.sample)
        return parsed_count >= MIN_PARSED_SHARE * len(self.sample)

    def parse[T](
        self, parsers: Sequence[Callable[[str], T | None]]
    ) -> tuple[list[Parsed[T]], bool]:
        """Return each table's values in its best format, and whether one of them was a tie.

        That format parses the most values, or else agrees most with other tables in clusters.
        """
        candidates = [
            [{value: result for value in values if (result := parse(value))} for parse in parsers]
            for values in self.distinct
        ]
        for formats in candidates:
            best_count = max(map(len, formats))
            # A value that only another format parses is unambiguous.
            merged = (
                dict(chain(*(other.items() for other in formats), parsed.items()))
                for parsed in formats
                if len(parsed) == best_count
            )
            formats[:] = _deduplicate(merged)
        decided = [index for index, formats in enumerate(candidates) if len(formats) == 1]
        if len(decided) == len(candidates):
            return [formats[0] for formats in candidates], False
        known = set(chain.from_iterable(self._pair(i, candidates[i][0]) for i in decided))
        results, has_tie = [], False
        for index, formats in enumerate(candidates):
            counts = [len(known.intersection(self._pair(index, parsed))) for parsed in formats]
            results.append(formats[counts.index(max(counts))])
            has_tie |= counts.count(max(counts)) > 1
        return results, has_tie

    def _pair[T](self, table: int, parsed: Parsed[T]) -> Iterable[tuple[int, T]]:
        rows = zip(self.cluster_ids[table], self.columns[table], strict=True)
        return ((cluster_id, parsed[value]) for cluster_id, value in rows if value in parsed)


def _list_distinct_values(columns: Sequence[Sequence[str]]) -> list[list[str]]:
    return [list(filter(str.strip, dict.fromkeys(values))) for values in columns]


def _replace_values(
    columns: Sequence[Sequence[str]], parsed: Sequence[Parsed[str]]
) -> list[list[str]]:
    return [
        [texts.get(value, "") for value in values]
        for texts, values in zip(parsed, columns, strict=True)
    ]


def _deduplicate[T](items: Iterable[T]) -> list[T]:
    distinct: list[T] = []
    distinct.extend(item for item in items if item not in distinct)
    return distinct


def _convert_dates(
    source: _Source, parsers: Sequence[ValueParser]
) -> tuple[ColumnType, list[Parsed[str]]] | None:
    parse_functions = [partial(_parse_datetime, parser) for parser in parsers]
    if source.is_inferred:
        # Spreadsheet serials alone could be postcodes.
        written = (normalize_date(value) or _ISO_TIMESTAMP.match(value) for value in source.sample)
        if sum(map(bool, written)) < MIN_WRITTEN_DATE_SHARE * len(source.sample):
            return None
        if not source.is_parsed_by(parse_functions):
            return None
    parsed, has_tie = source.parse(parse_functions)
    if has_tie:
        return None
    moments = [moment for table in parsed for moment in table.values()]
    column_type: ColumnType = "utc_timestamp" if any(m.tzinfo for m in moments) else "timestamp"
    if all(moment.time() == time.min for moment in moments):
        column_type = "date"
    return column_type, _format_moments(parsed, column_type)


def _format_moments(
    parsed: Sequence[Parsed[datetime]], column_type: ColumnType
) -> list[Parsed[str]]:
    has_fractions = any(moment.microsecond for table in parsed for moment in table.values())

    def format_moment(moment: datetime) -> str:
        if column_type == "date":
            return moment.date().isoformat() if moment.time() == time.min else ""
        with suppress(OverflowError):  # a sentinel in the year 1 or 9999
            moment = moment.astimezone(UTC) if moment.tzinfo else moment
        moment = moment.replace(tzinfo=UTC if column_type == "utc_timestamp" else None)
        return moment.isoformat(" ", "microseconds" if has_fractions else "seconds")

    return [{value: format_moment(moment) for value, moment in table.items()} for table in parsed]


def _parse_datetime(parser: ValueParser, value: str) -> datetime | None:
    text = value.strip() if _ISO_TIMESTAMP.match(value.strip()) else parser.parse(value)
    try:
        return datetime.fromisoformat(text or "")
    except ValueError:
        return None


def _convert_numbers(
    source: _Source, parsers: Sequence[ValueParser]
) -> tuple[ColumnType, list[Parsed[str]]] | None:
    parse_functions = [parser.parse for parser in parsers]
    if source.is_inferred and not source.is_parsed_by(parse_functions):
        return None
    parsed, _ = source.parse(parse_functions)
    numbers = {number for table in parsed for number in table.values()}
    if source.is_inferred and _is_code_column(source, parsed):
        return None
    has_fractions = any("." in number for number in numbers)
    if not all(_fits_type(number, "float" if has_fractions else "integer") for number in numbers):
        return None
    # The type must not change between exports because every amount in one happens to be whole.
    has_zero_fraction = any(re.search(r"[.,]00\D*$", value) for value in source.sample)
    return "float" if has_fractions or has_zero_fraction else "integer", parsed


def _fits_type(number: str, column_type: ColumnType) -> bool:
    digit_count = len(number.replace(".", "").lstrip("-0"))
    if column_type == "float":
        return digit_count <= MAX_FLOAT_DIGITS
    return "." not in number and digit_count <= MAX_INTEGER_DIGITS


def _is_code_column(source: _Source, parsed: Sequence[Parsed[str]]) -> bool:
    """Whether the numbers identify something, or would lose a part of their meaning."""
    numbers, currencies = set(), set()
    for values, table in zip(source.distinct, parsed, strict=True):
        for value in values:
            if value not in table or _CODE_START.match(value):
                if _DIGIT.search(value) and not is_placeholder(value):  # such as 12A or 007
                    return True
            else:
                numbers.add(table[value])
                if not value.isdigit():
                    currency = _NUMERIC_CHARACTERS.sub("", value.lower())
                    currencies.add(_CURRENCY_SIGNS.get(currency, currency))
    currencies.discard("")
    if currencies or any("." in number for number in numbers):
        return len(currencies) > 1
    return _has_code_widths(sample_evenly(sorted(numbers)))


def _has_code_widths(integers: Collection[str]) -> bool:
    """Codes have a fixed or a large width. Years are no codes, and nor are round amounts."""
    is_round = 2 * sum(integer.endswith("0") for integer in integers) > len(integers)
    if is_round or all(map(_YEAR.fullmatch, integers)):
        return False
    widths = sorted(map(len, integers))
    is_fixed = widths[len(widths) // 10] == widths[-1] >= MIN_FIXED_CODE_DIGITS
    return is_fixed or widths[len(widths) // 2] >= MIN_LONG_CODE_DIGITS
