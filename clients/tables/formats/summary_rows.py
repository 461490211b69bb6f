"""Rows of a file that describe its columns and are not records: units, totals and subtotals."""

import math
import re
from collections.abc import Sequence

from battleship.clients.tables.columns import Columns

SAMPLE_SIZE = 200
# Below these record counts, a row's shape does not distinguish it from the records.
MIN_SUMMED_ROWS = 3
MIN_ROWS_BELOW_HEADER = 10

_CURRENCY = r"[$¢£¥\u20a0-\u20bf]|usd|eur|gbp|chf|jpy|cad|aud|cny|inr|sek|nok|dkk|pln|brl|mxn"
_MEASURE = (
    rf"[kmt]?(?:{_CURRENCY})|euros?|dollars?|%|°[cf]?|[mk]?g|t|lbs?|oz|[mck]?m[²³]?|in|ft|[mc]?l"
    r"|[kmgt]b|k?wh?|h|min|m?s|days|months|years|pcs|pieces|units|count"
)
_UNIT = re.compile(
    rf"(?:in )?(?:{_MEASURE})(?:/\w+)?|[(\[]\D{{1,20}}[)\]]|[dmyjt]{{1,4}}(?:[-./][dmyjt]{{1,4}})+"
    r"|yyyy(?:mmdd)?|hh:mm(?::ss)?|no\.|#|text|string|number|int(?:eger)?|float|decimal|date",
    re.IGNORECASE,
)
_SUBTOTAL_LABELS = r"sub[- ]?total|zwischensumme|sous-total"
_SUBTOTAL = re.compile(rf"\s*(?:{_SUBTOTAL_LABELS})[\s:]*", re.IGNORECASE)
_TOTAL = re.compile(
    r"(?:(?:grand|overall) )?(?:totals?|sum)|total général|totale|totaal|summe|gesamt(?:summe)?"
    r"|gesamtergebnis|合计|合計|итого",
    re.IGNORECASE,
)
_AMOUNT = re.compile(r"([-+(]?)(\d[\d.,'’ ]*)[)%]?")
_CURRENCY_OR_SPACE = re.compile(rf"{_CURRENCY}|\s", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


class AmbiguousRowError(Exception):
    """The first or the last row (`index` 0 or -1) may be a record or not."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def drop_summary_rows(table: Columns) -> Columns:
    """Remove a units row below the header, subtotal rows, and a totals row at the end."""
    columns = list(table.values())
    if _is_too_small(columns):
        return table
    dropped = _find_subtotal_rows(columns)
    if _has_units_row(columns):
        dropped.add(0)
    elif _has_second_header_row(columns):
        raise AmbiguousRowError(
            0, "this looks like a second header row. Merge it with the header, or delete it."
        )
    if _has_totals_row(columns, dropped):
        dropped.add(len(columns[0]) - 1)
    if not dropped:
        return table
    return {name: _exclude_rows(cells, dropped) for name, cells in table.items()}


def drop_totals_row(table: Columns) -> Columns:
    """Remove only a totals row at the end, so that the other rows keep their numbers."""
    columns = list(table.values())
    if _is_too_small(columns) or not _has_totals_row(columns, _find_subtotal_rows(columns)):
        return table
    return {name: type(cells)(cells[:-1]) for name, cells in table.items()}


def _is_too_small(columns: Sequence[list[str]]) -> bool:
    return len(columns) < 2 or len(columns[0]) < 3


def _exclude_rows(cells: Sequence[str], rows: set[int]) -> list[str]:
    return [cell for row, cell in enumerate(cells) if row not in rows]


def _get_filled_cells(columns: Sequence[list[str]], row: int) -> list[tuple[str, list[str]]]:
    """Return each non-blank cell of the row, stripped, with its column."""
    return [(cell, column) for column in columns if (cell := column[row].strip())]


def _is_numeric_below_first_row(column: list[str]) -> bool:
    """Dates and amounts count as numeric, and one value in ten may be a placeholder."""
    values = [_CURRENCY_OR_SPACE.sub("", cell).lstrip("+-(") for cell in column[1:SAMPLE_SIZE]]
    is_numeric = [value[0].isdigit() for value in values if value]
    return sum(is_numeric) > 0.9 * len(is_numeric)


def _has_units_row(columns: Sequence[list[str]]) -> bool:
    """A dash marks a column with no unit, but also a record's missing value, so it is ignored."""
    cells = [(cell, column) for cell, column in _get_filled_cells(columns, 0) if cell.strip("-–")]
    return all(_UNIT.fullmatch(cell) for cell, _ in cells) and (
        not cells or any(_is_numeric_below_first_row(column) for _, column in cells)
    )


def _has_second_header_row(columns: Sequence[list[str]]) -> bool:
    """Detect different words above two numeric columns, in a row that has no digit."""
    cells = _get_filled_cells(columns, 0)
    if len(columns[0]) <= MIN_ROWS_BELOW_HEADER or any(_DIGIT.search(cell) for cell, _ in cells):
        return False
    names = {
        cell.casefold()
        for cell, column in cells
        # A placeholder for a missing value tends to recur in its column.
        if cell[0].isalpha() and _is_numeric_below_first_row(column) and column.count(cell) == 1
    }
    return len(names) >= 2


def _find_subtotal_rows(columns: Sequence[list[str]]) -> set[int]:
    # Both tests avoid the regular expression for most cells.
    rows = (
        row
        for column in columns[:2]
        if any(map("".join(column).lower().__contains__, ("total", "summe")))
        for row, cell in enumerate(column)
        if 8 <= len(cell) <= 15 and _SUBTOTAL.fullmatch(cell)
    )
    return {
        row
        for row in rows
        if _SUBTOTAL.fullmatch((cells := _get_filled_cells(columns, row))[0][0])
        and _are_amounts(cells[1:])
    }


def _has_totals_row(columns: Sequence[list[str]], dropped: set[int]) -> bool:
    """A record can be named Total too, so the row must also hold a column's sum or lack an id."""
    if not (cells := _get_filled_cells(columns, -1)):
        return False
    label = cells[0][0]
    has_label = _TOTAL.fullmatch(label.rstrip(": ")) is not None
    amounts = cells[1:] if has_label else cells
    if not _are_amounts(amounts):
        return False
    has_sum = any(_is_sum(cell, _exclude_rows(column[:-1], dropped)) for cell, column in amounts)
    lacks_id = not columns[0][-1].strip() and all(_exclude_rows(columns[0][:-1], dropped))
    if not has_label:
        return has_sum and lacks_id and len(columns[0]) > MIN_SUMMED_ROWS
    if not (has_sum or lacks_id):
        raise AmbiguousRowError(
            -1,
            f"{label!r} looks like a totals row, but holds no column's sum. "
            "Delete the row, or move it up if it is a record.",
        )
    return True


def _are_amounts(cells: Sequence[tuple[str, list[str]]]) -> bool:
    return bool(cells) and all(_AMOUNT.fullmatch(_CURRENCY_OR_SPACE.sub("", c)) for c, _ in cells)


def _is_sum(total: str, cells: Sequence[str]) -> bool:
    """With either decimal separator, and allowing for amounts that were rounded to cents."""
    for separator in ".,":
        expected = _parse_amount(total, separator)
        actual = sum(_parse_amount(cell, separator) for cell in cells)
        tolerance = min(0.005 * (len(cells) + 1), 0.01 * abs(expected))
        if expected and math.isclose(actual, expected, abs_tol=tolerance):
            return True
    return False


def _parse_amount(cell: str, decimal_separator: str) -> float:
    """Return 0 for text, as a spreadsheet's SUM does."""
    if not (amount := _AMOUNT.fullmatch(_CURRENCY_OR_SPACE.sub("", cell))):
        return 0
    whole, _, fraction = amount[2].partition(decimal_separator)
    digits = ".".join("".join(_DIGIT.findall(part)) for part in (whole, fraction))
    return -float(digits) if amount[1] in ("-", "(") else float(digits)
