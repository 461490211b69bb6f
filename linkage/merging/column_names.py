"""Decides which columns of different tables become one column of the merged record."""

from collections import Counter
from collections.abc import Sequence, Set
from itertools import permutations

from battleship.linkage.merging.addresses import is_street_column, sample_texts
from battleship.linkage.records import Table
from battleship.linkage.text.given_names import UNKNOWN_NAME, get_given_name_ids
from battleship.linkage.text.normalization import normalize_text

MIN_SHARE = 0.7
MIN_EXCESS_SHARE = 0.25
VOCABULARY_SAMPLE_ROWS = 20_000

# The aligned column of each table that has one, by the table's index.
type AlignedColumns = dict[int, str]


def map_merged_names(
    tables: Sequence[Table], alignment: Sequence[Sequence[str]]
) -> list[dict[str, str]]:
    """Map each table's columns to the first name among the columns that hold the same thing.

    Each entry of `alignment` has a column name, or "", for each table. A whole, such as a full
    name, is aligned with one of its parts for comparison, but does not hold the same thing.
    """
    fields = [
        {index: name for index, name in enumerate(names) if name in tables[index].columns}
        for names in alignment
    ]
    names = [{name: name for name in table.columns} for table in tables]
    for field in _remove_repeated_columns(fields):
        wholes = {
            whole
            for part, whole in permutations(field, 2)
            if _is_part_of(tables, fields, field, part, whole)
        }
        part_name = next((name for index, name in field.items() if index not in wholes), "")
        whole_name = field[min(wholes)] if wholes else ""
        for index in field:
            names[index][field[index]] = (
                whole_name + "_" * (whole_name == part_name) if index in wholes else part_name
            )
    for table_names in names:
        _rename_collisions(table_names)
    return names


def _remove_repeated_columns(fields: Sequence[AlignedColumns]) -> list[AlignedColumns]:
    """A part that represents all parts in a whole's field keeps only its own field."""
    counts = Counter(column for field in fields for column in field.items())
    repeated = {column for column, count in counts.items() if count > 1}
    own_fields = {
        column: min(
            (field for field in fields if column in field.items()),
            key=lambda field: len(field.items() - repeated),
        )
        for column in repeated
    }
    return [
        dict(column for column in field.items() if own_fields.get(column, field) is field)
        for field in fields
    ]


def _is_part_of(
    tables: Sequence[Table],
    fields: Sequence[AlignedColumns],
    field: AlignedColumns,
    part_table: int,
    whole_table: int,
) -> bool:
    """Whether one table's column of `field` has a part of a name or address, and the other all."""
    parts, wholes = (
        sample_texts(tables[index].columns[field[index]]) for index in (part_table, whole_table)
    )
    if not parts or not wholes:
        return False
    if is_street_column(wholes) and not is_street_column(parts):
        return True
    is_one_word = (
        _get_phrase_share(parts) <= 1 - MIN_SHARE and _get_phrase_share(wholes) >= MIN_SHARE
    )
    if not (is_one_word or is_street_column(parts)):
        return False
    if is_one_word and (get_given_name_ids(parts) != UNKNOWN_NAME).mean() >= 0.5:
        return True
    rows = tables[part_table].sample_rows(VOCABULARY_SAMPLE_ROWS)

    def is_contained(column: str, baseline: Sequence[str]) -> bool:
        """Whether the wholes have words of `column` clearly more often than `baseline` has."""
        words = {word for value in set(rows.columns[column]) for word in _split_words(value)}
        return _get_hit_share(wholes, words) - _get_hit_share(baseline, words) >= MIN_EXCESS_SHARE

    # A code such as US is one word too, but is no part of United States.
    return is_contained(field[part_table], ()) and any(
        is_contained(other[part_table], () if is_one_word else parts)
        for other in fields
        if part_table in other and whole_table not in other
    )


def _split_words(value: str) -> list[str]:
    return list(filter(str.isalpha, normalize_text(value).replace("-", "").split()))


def _get_phrase_share(texts: Sequence[str]) -> float:
    """Return the share of `texts` that have several words. Numbers and codes are not words."""
    return sum(len(_split_words(text)) > 1 for text in texts) / len(texts)


def _get_hit_share(texts: Sequence[str], words: Set[str]) -> float:
    return sum(not words.isdisjoint(_split_words(text)) for text in texts) / max(len(texts), 1)


def _rename_collisions(names: dict[str, str]) -> None:
    """A renamed column has priority. An unrelated column of the same name gets a suffix."""
    used_names = set()
    for column in sorted(names, key=lambda column: names[column] == column):
        while names[column] in used_names:
            names[column] += "_"
        used_names.add(names[column])
