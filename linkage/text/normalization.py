"""Normalization of texts and numbers to a canonical form."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from anyascii import anyascii

# Ideographs are kept: romanization would merge different names, such as 王伟 and 王薇.
IDEOGRAPH_RANGES = ((0x3400, 0x9FFF), (0x20000, 0x3FFFF))
IDEOGRAPHS = "".join(f"{chr(low)}-{chr(high)}" for low, high in IDEOGRAPH_RANGES)
_NON_ASCII = re.compile(f"[^\x00-\x7f{IDEOGRAPHS}]+")
_STEM = r"[a-z0-9]++(?:[-./][a-z0-9]++)*+"
# Signs that distinguish values are kept: -5, C++, F#.
_SIGNS = rf"(?:[+#]+(?!\w))?|-(?<!\S-)[0-9]+(?!\S)|[{IDEOGRAPHS}]"
WORD = re.compile(_STEM + _SIGNS)
# What WORD matched on Python 3.11.0 to 3.11.4. See versions.py.
WORD_WITH_TRAILING_JOINER = re.compile(rf"{_STEM}(?:[-./](?!\Z))?{_SIGNS}")
_SPREADSHEET_ERROR = r"#(?:div/0|value|ref|num|null|spill|calc)!|#name\?"
# Stored models depend on this exact pattern. Further forms belong in schema/placeholders.py.
MISSING_MARKER = re.compile(
    rf"#?n/a|n\.a\.?|null|none|nan|unknown|\\n|{_SPREADSHEET_ERROR}|[-–—?._\s]*", re.IGNORECASE
)

# Matches the comma in 1,5 l, but not in 1,000 or in the list 1,2,3.
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(\d+),(\d\d?)(?![\d,]|\.\d)")

# Code points. Joiners are the punctuation that normalized words may contain.
WHITESPACE = [point for point in range(0x3001) if chr(point).isspace()]
JOINERS = list(b"-./")
_SEPARATORS = dict.fromkeys(WHITESPACE + JOINERS)

# RE2 patterns. A plain text consists of words with one delimiter between them, and has neither a
# decimal comma nor the form of a missing value.
_DELIMITERS = "@,;:&_"
PLAIN_TEXT = "(?i)^{0}(?:(?:, |[-./ {1}]){0})*$".format("[a-z0-9]+", _DELIMITERS)
NOT_PLAIN_TEXT = rf"(?i)\d,\d|^(?:{MISSING_MARKER.pattern})$"
_DELIMITERS_TO_SPACES = str.maketrans(dict.fromkeys(_DELIMITERS, " "))

_ACCIDENTALS = str.maketrans("♭♯", "b#")

_CURRENCY = re.compile(r"[$¢£¥\u20a0-\u20bf]|usd|eur|gbp|chf|jpy|cad|aud", re.IGNORECASE)
_NUMBER = re.compile(r"([-+]?)(\d+|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|(?=\.))(?:\.(\d+))?", re.ASCII)
# Requires a signed exponent, because 1e5 and 12E-34 are more likely codes.
_SCIENTIFIC = re.compile(r"[-+]?\d(\.\d+)?[eE][-+]\d\d?", re.ASCII)
_NON_DIGIT = re.compile(r"\D")
_SWAP_SEPARATORS = str.maketrans(",.", ".,")


def normalize_text(text: str, word_pattern: re.Pattern[str] = WORD) -> str:
    """Return `text` as lower-case Latin words, with no punctuation except `-./` inside words."""
    text = latin = text.strip()
    if MISSING_MARKER.fullmatch(text):
        return ""
    if not text.isascii():
        folded = unicodedata.normalize("NFKC", text).upper().casefold()
        latin = _NON_ASCII.sub(lambda run: _romanize(run[0]), folded.translate(_ACCIDENTALS))
    if "," in latin:
        latin = _DECIMAL_COMMA.sub(r"\1.\2", latin)
    # A text without words, such as the title "÷" or "!!!", is kept unchanged.
    return " ".join(word_pattern.findall(latin.lower().replace("'", "")) or text.split())


def normalize_plain_texts(texts: Sequence[str]) -> list[str]:
    """Return `normalize_text` of each of `texts`, which must be plain."""
    joined = "\n".join([*texts, ""]).lower().replace(", ", " ")
    return joined.translate(_DELIMITERS_TO_SPACES).splitlines()


def normalize_number(text: str, *, decimal_comma: bool = False) -> str | None:
    """Return `$1,299.50` as `1299.5`, or None if `text` is not a number. Leading zeros are kept."""
    stripped = " ".join(_CURRENCY.sub("", text).split())
    stripped = stripped.translate(_SWAP_SEPARATORS) if decimal_comma else stripped
    number = _NUMBER.fullmatch(
        f"{Decimal(stripped):f}" if _SCIENTIFIC.fullmatch(stripped) else stripped
    )
    if not number:
        return None
    sign, integer_part, fraction = number.groups("")
    digits = _NON_DIGIT.sub("", integer_part) or "0"
    return f"{sign.strip('+')}{digits}.{fraction.rstrip('0')}".rstrip(".")


def remove_separators(text: str) -> str:
    """Return `text` without whitespace and joiners."""
    return text.translate(_SEPARATORS)


def _romanize(run: str) -> str:
    # anyascii transliterates symbols, which would append the "r" of ® to the preceding word.
    return anyascii(
        "".join(
            " " if unicodedata.category(character)[0] == "S" else character for character in run
        )
    )
