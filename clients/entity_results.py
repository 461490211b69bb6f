"""The results of the operations on entity ids."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EntityChange:
    entity_version: int
    # created, merged, split, retired, records_added or records_removed.
    kind: str
    entity_id: str
    # The entity that got the records of a merge or a split.
    target_id: str | None
    record_count: int


@dataclass(frozen=True, slots=True)
class SeedSummary:
    entity_count: int
    record_count: int
    # The seeds' records that the session lacks. They count as removed.
    unknown_record_count: int
