"""Convert quantities to one base unit per dimension: 1 GB and 1,000 MB both become 1000mb.

The unit names are listed here, because physics libraries parse `5G` as gauss and `mb` as millibarn.
"""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from battleship.linkage.text.normalization import normalize_number

# Significant digits of a converted imperial amount, as on packaging: a pound is 454 g.
IMPERIAL_DIGITS = 3

_METRIC = {
    "mb": {"kb kilobyte": "0.001", "mb megabyte": "1", "gb gigabyte": "1e3", "tb terabyte": "1e6"},
    "g": {"mg milligram": "0.001", "g gr gram gramm": "1", "kg kilo kilogram": "1e3"},
    "mm": {
        "mm millimeter millimetre": "1",
        "cm centimeter centimetre": "10",
        "m meter metre": "1e3",
        "km kilometer kilometre": "1e6",
    },
    "ml": {"ml milliliter millilitre": "1", "cl": "10", "dl": "100", "l ltr liter litre": "1e3"},
    "hz": {"hz hertz": "1", "khz": "1e3", "mhz megahertz": "1e6", "ghz gigahertz": "1e9"},
    "w": {"w watt": "1", "kw kilowatt": "1e3"},
    "mah": {"mah": "1", "ah": "1e3"},
}
_IMPERIAL = {
    "g": {"oz ounce": "28.349523125", "lb pound": "453.59237"},
    "mm": {'in inch inches zoll " ” ″': "25.4", "ft foot feet": "304.8"},
    "ml": {"floz": "29.5735295625", "gal gallon": "3785.411784"},
}


class Unit(NamedTuple):
    base: str
    size: Decimal
    is_imperial: bool


UNITS = {
    alias: Unit(base, Decimal(size), table is _IMPERIAL)
    for table in (_METRIC, _IMPERIAL)
    for base, sizes in table.items()
    for names, size in sizes.items()
    for name in names.split()
    for alias in ([name, f"{name}s"] if len(name) > 3 or name == "lb" else [name])
}
_UNIT_PATTERN = "|".join(sorted(UNITS, key=len, reverse=True)).replace("floz", r"fl\.? ?oz")
_QUANTITY = re.compile(
    # A number at the end of a code or fraction is not a quantity, nor is the 2 of "2 in 1".
    # The pattern starts with a digit and not a lookbehind, so that `re` skips other characters.
    r"(\d(?<![\w.,/]\d)[\d.,]{0,20})(?![ -]?in[ -]?\d| in [a-z])"
    rf"[ -]?({_UNIT_PATTERN})(?!\w)",
    re.ASCII,
)

PACK_UNIT = "pk"
_SHORT_NAMES = {unit: alias for alias, unit in reversed(UNITS.items())}
# In free text, these are more often a word, a quotation mark or a shoe's width than a unit.
_AMBIGUOUS_ALIASES = frozenset(["in", "m", "w", "ah", '"', "”", "″"])
# Sellers mix these with their base units. Other amounts stay, so that `16 GB` keeps its 16.
_CONVERTED_UNITS = frozenset(UNITS[alias] for alias in ("kg", "l", "dl", "cl"))
# Occurs in every text that _PACK_COUNT matches, and is several times faster to search for.
_PACK_HINT = re.compile(
    r"\d(?:(?<=of \d)|(?<=[\d ][x×]\d)|(?<=[\d ][x×] \d)|[ -]?(?:p(?:ack|k|c|iece)|c(?:ount|t)))"
)
_COUNT = r"([1-9]\d{0,3})"
_PACK_COUNT = re.compile(
    rf"\b(?:(?:pack|box|case|set|carton) of {_COUNT}\b|(?<![.,/]){_COUNT}"
    r"(?:[ -]?(?:packs?|pk|count|ct|pcs?|pieces?)\b"
    r"| ?[x×] ?(?=\d[\d.,]{0,8} ?(?:[mcd]?l|k?g|oz|fl)\b)))"
    rf"|(?:(?<=\dml)|(?<=\dg)|(?<=\doz)) [x×] ?{_COUNT}\b(?![.,]\d)",
    re.ASCII,
)


def get_unit(name: str) -> Unit:
    """Return the unit with this `name`, or raise ValueError."""
    if unit := UNITS.get(re.sub("[ .]", "", name.lower())):
        return unit
    raise ValueError(
        f"unit must be in {[alias for alias in UNITS if len(alias) < 4]}, not {name[:40]!r}"
    )


def normalize_units(text: str, *, decimal_comma: bool = False) -> str:
    """Convert each quantity in `text` to its base unit: `Cola 1,5 l` gives `cola 1500ml`."""

    def convert_to_base_unit(match: re.Match[str]) -> str:
        amount, unit = _parse_amount(match[1], decimal_comma), get_unit(match[2])
        if amount is None:
            return match[0]
        return _format_amount(amount * unit.size, unit.is_imperial) + unit.base

    return _QUANTITY.sub(convert_to_base_unit, text.lower())


def normalize_quantity(text: str, unit: Unit, *, decimal_comma: bool = False) -> str | None:
    """Return the quantity in `unit`: `500 MB` is `0.5` in GB. A plain number is unchanged."""
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match:
        return normalize_number(text, decimal_comma=decimal_comma)
    amount, source_unit = _parse_amount(match[1], decimal_comma), get_unit(match[2])
    if amount is None or source_unit.base != unit.base:
        return None
    return _format_amount(
        amount * source_unit.size / unit.size, source_unit.is_imperial != unit.is_imperial
    )


def has_quantity(text: str) -> bool:
    """Return whether `text` has a size or a pack count that `canonicalize_quantities` reads."""
    text = text.lower()
    has_size = any(alias not in _AMBIGUOUS_ALIASES for _, alias in _QUANTITY.findall(text))
    return has_size or _replace_pack_counts(text) != text


def canonicalize_quantities(text: str) -> str:
    """Write each size and pack count as one word: `6 x 1.5 L` gives `6pk 1500ml`."""
    # The first pass separates the size in `6x330ml`. The last needs the size in `330 ml x6`.
    text = _replace_pack_counts(text.lower())
    text, size_count = _QUANTITY.subn(lambda match: _format_size(*match.group(0, 1, 2)), text)
    return _replace_pack_counts(text) if size_count and (" x" in text or "×" in text) else text


def _replace_pack_counts(text: str) -> str:
    if not _PACK_HINT.search(text):
        return text
    return _PACK_COUNT.sub(lambda match: f" {match[1] or match[2] or match[3]}{PACK_UNIT} ", text)


@lru_cache(maxsize=4096)
def _format_size(written: str, digits: str, alias: str) -> str:
    if alias in _AMBIGUOUS_ALIASES or (amount := _parse_amount(digits, False)) is None:
        return written
    if (unit := get_unit(alias)) in _CONVERTED_UNITS:
        return _format_amount(amount * unit.size, False) + unit.base
    return _format_amount(amount, False) + _SHORT_NAMES[unit]


def _parse_amount(digits: str, decimal_comma: bool) -> Decimal | None:
    """Parse `digits` with either decimal separator. `decimal_comma` decides ambiguous cases."""
    for comma in (decimal_comma, not decimal_comma):
        if number := normalize_number(digits, decimal_comma=comma):
            return Decimal(number)
    return None


def _format_amount(amount: Decimal, is_rounded: bool) -> str:
    return f"{Decimal(f'{amount:.{IMPERIAL_DIGITS if is_rounded else 12}g}').normalize():f}"
