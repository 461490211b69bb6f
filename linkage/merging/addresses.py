"""Finds the columns of postal addresses, by the form of their values and their order."""

import re
from collections.abc import Callable, Sequence
from itertools import takewhile

from battleship.linkage.records import Table
from battleship.linkage.schema.placeholders import blank_placeholders
from battleship.linkage.schema.word_cosine import sample_evenly
from battleship.linkage.text.normalization import normalize_text

# After the street: a house number or a second line, a district, a city, a region, a postcode, ...
MAX_PART_COUNT = 6
MAX_STREET_WORDS, MAX_PART_WORDS = 12, 4
MIN_STREET_SHARE, MIN_PART_SHARE = 0.5, 0.75

_STREET = re.compile(
    r"\S (?:st|street|rd|road|ave?|avenue|blvd|boulevard|dr|drive|ln|lane|ct|court|pl|place|sq"
    r"|square|ter|terrace|cres|crescent|cir|circle|circuit|hwy|highway|pkwy|parkway|way|close)\b"
    r"|(?:str|strasse|weg|gasse|allee|platz|straat|laan|gracht|gatan|vagen|vej|gade)(?: \d|$)"
    r"|^(?:\d\S* )?(?:rue|avenue|boulevard|chemin|calle|avenida|rua|via|viale|piazza|ulica|ul) \S"
    r"|^po box \d"
)
_HOUSE_NUMBER = re.compile(r"\d{1,5} ?[a-z]?(?:[-/]\d{1,4})?")
_POSTCODE = re.compile(r"(?=.*\d)(?:\d{5}-\d{4}|(?!(?:\D*\d){7})[a-z\d]{2,5}[ -]?[a-z\d]{2,4})")
_UNIT = re.compile(r"(?:apt|apartment|flat|unit|suite|ste|floor|fl) \S+")
_PLACE_NAME = re.compile(rf"[^\d\s]+(?: [^\d\s]+){{0,{MAX_PART_WORDS - 1}}}")


def sample_texts(values: Sequence[str]) -> list[str]:
    """Return a sample of the normalized values, without blanks and placeholders."""
    sample = sample_evenly(list(filter(None, values)))
    return list(filter(None, map(normalize_text, blank_placeholders(sample, ()))))


def is_street_column(texts: Sequence[str]) -> bool:
    short_texts = [text for text in texts if text.count(" ") < MAX_STREET_WORDS]
    return bool(texts) and sum(map(bool, map(_STREET.search, short_texts))) >= (
        MIN_STREET_SHARE * len(texts)
    )


def find_addresses(table: Table) -> list[list[str]]:
    """Return the columns of each address: a street, and the parts that adjoin it."""
    names = list(table.columns)
    texts = {name: sample_texts(values) for name, values in table.columns.items()}
    addresses: list[list[str]] = []
    for index, name in enumerate(names):
        if any(name in address for address in addresses) or not is_street_column(texts[name]):
            continue
        following = names[index + 1 : index + 1 + MAX_PART_COUNT]
        parts = following[: _count_parts(table, following, texts)]
        lacks_numbers = not _is_mostly(re.compile(r"\d").search, texts[name])
        if lacks_numbers and index and _is_mostly(_HOUSE_NUMBER.fullmatch, texts[names[index - 1]]):
            parts.append(names[index - 1])
        addresses.append([name, *parts])
    return addresses


def _count_parts(table: Table, names: Sequence[str], texts: dict[str, list[str]]) -> int:
    """Return how many of `names`, which follow a street, continue its address."""
    # Normalization removes the @ that tells an e-mail address from a place name.
    names = list(
        takewhile(lambda name: "@" not in "".join(sample_evenly(table.columns[name])), names)
    )
    has_postcode = False
    for index, name in enumerate(names):
        is_second_line = index == 0 and (
            is_street_column(texts[name])
            or _is_mostly(_UNIT.fullmatch, texts[name])
            or _is_mostly(_HOUSE_NUMBER.fullmatch, texts[name])
        )
        if not has_postcode and texts[name] and _is_mostly(_POSTCODE.fullmatch, texts[name]):
            has_postcode = True
        elif not is_second_line and (
            is_street_column(texts[name]) or not _is_mostly(_PLACE_NAME.fullmatch, texts[name])
        ):
            return index
    return len(names)


def _is_mostly(predicate: Callable[[str], object], texts: Sequence[str]) -> bool:
    return sum(map(bool, map(predicate, texts))) >= MIN_PART_SHARE * len(texts)
