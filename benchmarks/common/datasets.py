"""Loads benchmark directories in the three layouts that docs/accuracy.md describes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from battleship.clients.tables.formats import ditto
from battleship.clients.tables.reader import read_table

type IdPair = tuple[str, str]
type Rows = dict[str, dict[str, str]]


@dataclass(frozen=True)
class WholeTables:
    """Raw tables, and every true pair."""

    files: list[Path]
    truth: set[IdPair]

    def normalize_pair(self, left_id: str, right_id: str) -> IdPair:
        """Return the pair in the order that `truth` uses."""
        if len(self.files) == 1:
            return min(left_id, right_id), max(left_id, right_id)
        return left_id, right_id

    def is_match(self, pair: IdPair) -> bool:
        return self.normalize_pair(*pair) in self.truth


@dataclass(frozen=True)
class Splits:
    """Tables by record id, and curated pairs with their labels."""

    tables: list[Rows]
    train: dict[IdPair, bool]
    valid: list[tuple[IdPair, bool]]
    test: list[tuple[IdPair, bool]]


def has_whole_tables(directory: Path) -> bool:
    return (directory / "matches.csv").exists() or (directory / "entities.csv").exists()


def has_splits(directory: Path) -> bool:
    return (directory / "train.csv").exists() or (directory / "train.txt").exists()


def load_whole_tables(directory: Path) -> WholeTables:
    if (directory / "matches.csv").exists():
        matches = read_table(directory / "matches.csv")
        truth = set(zip(matches["ltable_id"], matches["rtable_id"], strict=True))
        return WholeTables([directory / "tableA.csv", directory / "tableB.csv"], truth)
    entities = read_table(directory / "entities.csv")
    members = defaultdict(list)
    for record_id, entity in zip(entities["id"], entities["entity"], strict=True):
        members[entity].append(record_id)
    return WholeTables([directory / "records.csv"], list_pairs_within(members.values()))


def list_pairs_within(groups: Iterable[Iterable[str]]) -> set[IdPair]:
    return {pair for group in groups for pair in combinations(sorted(group), 2)}


def load_splits(directory: Path) -> Splits:
    if (directory / "train.txt").exists():
        return _load_ditto_splits(directory)
    train, valid, test = (
        read_id_labels(directory / f"{name}.csv") for name in ("train", "valid", "test")
    )
    return Splits(
        [_read_rows(directory / f"table{side}.csv") for side in "AB"], dict(train), valid, test
    )


def _read_rows(path: Path) -> Rows:
    table = read_table(path)
    rows = (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    return {row.pop("id"): row for row in rows}


def _is_omitted(path: Path) -> bool:
    """Return whether `path` is a missing validation split, the only optional one."""
    return path.stem == "valid" and not path.exists()


def read_id_labels(path: Path) -> list[tuple[IdPair, bool]]:
    if _is_omitted(path):
        return []
    split = read_table(path)
    pairs = zip(split["ltable_id"], split["rtable_id"], strict=True)
    return [(pair, label == "1") for pair, label in zip(pairs, split["label"], strict=True)]


def _load_ditto_splits(directory: Path) -> Splits:
    """Build one table of the distinct records of all splits, sorted so that order leaks nothing."""
    paths = [directory / f"{name}.txt" for name in ("train", "valid", "test")]
    lines = [[] if _is_omitted(path) else ditto.read_pairs(path) for path in paths]
    records = {tuple(side.items()) for split in lines for line in split for side in line[:2]}
    ids = {record: f"{number:06}" for number, record in enumerate(sorted(records))}

    def convert_to_ids(line: ditto.DittoPair) -> tuple[IdPair, bool]:
        left, right = sorted(ids[tuple(side.items())] for side in line[:2])
        return (left, right), bool(line.is_match)

    train, valid, test = ([convert_to_ids(line) for line in split] for split in lines)
    pool = {pair: is_match for pair, is_match in train if pair[0] != pair[1]}
    return Splits([{number: dict(record) for record, number in ids.items()}], pool, valid, test)
