"""Infer from a field's values how the default matcher should read and compare them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from battleship.linkage.fields import Field, FieldKind
from battleship.linkage.options import Options
from battleship.linkage.preparation.split_columns import join_split_columns
from battleship.linkage.records import Table
from battleship.linkage.schema.columns import (
    CANONICAL_TEXT_PARSER,
    QUANTITY_TEXT_PARSER,
    TEXT_PARSER,
)
from battleship.linkage.schema.scripts import learn_transliteration
from battleship.linkage.text.given_names import UNKNOWN_NAME, get_given_name_ids
from battleship.linkage.text.transliteration import (
    LATIN,
    Transliteration,
    detect_script,
)
from battleship.linkage.text.units import has_quantity

SAMPLE_ROWS, MAX_SAMPLE_LENGTH = 1000, 200
MIN_QUANTITY_SHARE = 0.02
# Of surnames and places, about a tenth are given names. Months and states are a few frequent ones.
MIN_GIVEN_NAME_SHARE, MIN_DISTINCT_GIVEN_NAMES, MAX_NAME_WORDS = 0.25, 8, 3
# Prices have two decimals at most, and most coordinates have more.
MAX_DEGREES, MIN_PRECISE_SHARE, MIN_PRECISE_DECIMALS = 180, 0.5, 3


def infer_traits(fields: Sequence[Field], tables: Sequence[Table], options: Options) -> list[Field]:
    """Return `fields` with their traits, and with canonical parsers for plain text.

    The user's own rules and comparisons keep the values that the preparation settings give them.
    """
    if options.rules.has_manual_rules or options.rules.only_comparisons:
        return list(fields)
    fields = join_split_columns(fields, tables, options.named_columns)
    samples = [_sample_values(field, tables) for field in fields]
    spreads = _find_coordinate_spreads(fields, samples)
    configured_columns = options.named_columns - {
        column for aligned in options.alignment.fields for column in aligned.columns
    }
    inferred = []
    for index, (field, sample) in enumerate(zip(fields, samples, strict=True)):
        traits, parsers = (
            replace(field.traits, coordinate_spread=spreads.get(index, 0)),
            field.parsers,
        )
        if field.kind is FieldKind.TEXT and field.is_comparable:
            traits = replace(
                traits,
                starts_with_given_name=_starts_with_given_name(sample),
                transliteration=_learn_field_transliteration(field, tables, sample),
            )
        if field.kind is FieldKind.TEXT and configured_columns.isdisjoint(field.names):
            has_quantities = sum(map(has_quantity, sample)) > MIN_QUANTITY_SHARE * len(sample)
            canonical = QUANTITY_TEXT_PARSER if has_quantities else CANONICAL_TEXT_PARSER
            parsers = tuple(canonical if parser is TEXT_PARSER else parser for parser in parsers)
        inferred.append(replace(field, traits=traits, parsers=parsers))
    return inferred


def _sample_values(field: Field, tables: Sequence[Table]) -> list[str]:
    """Return non-blank raw values of evenly spaced rows of each table."""
    return [
        value[:MAX_SAMPLE_LENGTH]
        for index, table in enumerate(tables)
        for value in field.get_raw_values(table.sample_rows(SAMPLE_ROWS), index)
        if value.strip()
    ]


def _starts_with_given_name(sample: Sequence[str]) -> bool:
    names = [value.lower().split() for value in sample]
    first_words = [words[0] for words in names if len(words) <= MAX_NAME_WORDS]
    ids = get_given_name_ids(first_words)
    known = ids[ids != UNKNOWN_NAME]
    has_enough = len(known) >= MIN_GIVEN_NAME_SHARE * len(sample)
    # In a small table, half of the distinct words suffice.
    min_distinct_count = np.clip(len(set(first_words)) / 2, 2, MIN_DISTINCT_GIVEN_NAMES)
    return has_enough and bool(len(np.unique(known)) >= min_distinct_count)


def _find_coordinate_spreads(
    fields: Sequence[Field], samples: Sequence[Sequence[str]]
) -> dict[int, float]:
    """Return the interdecile range of each field of degrees, if there are at least two."""
    spreads = {}
    for index, (field, sample) in enumerate(zip(fields, samples, strict=True)):
        if field.kind is not FieldKind.NUMBER or not field.is_comparable:
            continue
        parse = next(p for p in field.parsers if p.kind is FieldKind.NUMBER).parse
        texts = [text for text in map(parse, sample) if text]
        degrees = np.array([number for number in map(float, texts) if number])
        precise_count = sum(len(text.partition(".")[2]) >= MIN_PRECISE_DECIMALS for text in texts)
        if precise_count > MIN_PRECISE_SHARE * len(degrees) > 0:
            low, high = np.quantile(degrees, [0.1, 0.9], method="nearest")
            if -MAX_DEGREES <= low < high <= MAX_DEGREES:
                spreads[index] = float(high - low)
    return spreads if len(spreads) >= 2 else {}


def _learn_field_transliteration(
    field: Field, tables: Sequence[Table], sample: Sequence[str]
) -> Transliteration | None:
    # Most fields are Latin, and are not read in full.
    if {detect_script(value) for value in sample if not value.isascii()} <= {"", LATIN}:
        return None
    return learn_transliteration([field.get_raw_values(table, i) for i, table in enumerate(tables)])
