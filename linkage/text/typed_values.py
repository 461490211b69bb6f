"""Compares the text of a typed value with stored text, which may spell the same value otherwise."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal

_NULL_SPELLINGS = frozenset({"", "null", "none", "nan", "nat", "na", "n/a", "#n/a", "<na>", r"\n"})
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0"], False),
}
# In such a number, the separator may be a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")


def is_same_value(stored_text: str, typed_text: str) -> bool:
    """Return whether `stored_text` denotes the number, boolean, date or time `typed_text`."""
    stored_text = stored_text.strip()
    if not typed_text:
        return stored_text.lower() in _NULL_SPELLINGS
    if typed_text.lower() in ("true", "false"):
        return _BOOLEANS.get(stored_text.lower()) == _BOOLEANS[typed_text.lower()]
    if typed_text.startswith((f"{stored_text} 00:00:00+", f"{stored_text} 00:00:00-")):
        return True  # a client sends a zoned midnight as a date, unless its column has times of day
    # A client writes the column's separator wherever the other one would change the value.
    separator = _AMBIGUOUS_NUMBER.fullmatch(stored_text)
    if not separator or separator[1] in typed_text:
        stored_text, typed_text = stored_text.replace(",", "."), typed_text.replace(",", ".")
    # Integers are compared exactly. Other numbers have the precision of their float.
    parse_number: Callable[[str], object] = Decimal if typed_text.lstrip("-").isdigit() else float
    for parse in (parse_number, _parse_timestamp, time.fromisoformat):
        with suppress(ValueError, ArithmeticError):
            typed_value = parse(typed_text)
            with suppress(ValueError, ArithmeticError):
                return parse(stored_text) == typed_value
            return False
    return False


def _parse_timestamp(text: str) -> datetime:
    timestamp = datetime.fromisoformat(text)
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)
