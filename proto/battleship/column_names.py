"""The one rule by which a requested column name selects a column.

The client, the service and offline models share it, so this module imports none of them.
"""

from collections.abc import Collection, Iterable, Sequence


class MissingColumnsError(ValueError):
    """A record lacks compared columns, and its other column names suggest a misspelling."""


def normalize_name(name: str) -> str:
    """Ignore letter case and outer whitespace, and treat inner whitespace as an underscore."""
    return "_".join(name.casefold().split())


def find_columns(names: Iterable[str], requested: str) -> list[str]:
    """Return `requested` if `names` has it exactly, or else all the names equivalent to it."""
    names = list(names)
    if requested in names:
        return [requested]
    normalized = normalize_name(requested)
    return [name for name in names if normalize_name(name) == normalized]


def find_column(names: Iterable[str], requested: str) -> str | None:
    """Return the first result of `find_columns`, or None."""
    return next(iter(find_columns(names, requested)), None)


def resolve_names(names: Iterable[str], requested_names: Iterable[str]) -> list[str | None]:
    """Return `find_column` of each requested name, in linear time."""
    exact = dict.fromkeys(names)
    requested_names = list(requested_names)
    if all(name in exact for name in requested_names):
        return list(requested_names)
    normalized = {normalize_name(name): name for name in reversed(exact)}
    return [n if n in exact else normalized.get(normalize_name(n)) for n in requested_names]


def match_record_columns(
    record_names: Collection[str],
    *,
    table_name: str,
    compared_names: Sequence[str],
    other_names: Iterable[str],
    id_column: str,
    optional_names: Collection[str] = (),
) -> list[str | None]:
    """Return the record's name for each of `compared_names`, or None for an omitted column.

    A record may omit columns, unless it also has an unknown one, or has values but no compared one.
    It may always omit `optional_names`.
    """
    matched = resolve_names(record_names, compared_names)
    missing = [
        name
        for name, match in zip(compared_names, matched, strict=True)
        if match is None and name not in optional_names
    ]
    if not missing:
        return matched
    known = set(map(normalize_name, [*compared_names, *other_names, id_column, "id"]))
    unknown = [name for name in record_names if normalize_name(name) not in known]
    has_values = any(normalize_name(name) != normalize_name(id_column) for name in record_names)
    if unknown or (has_values and not any(matched)):
        raise MissingColumnsError(
            f"A record for table {table_name!r:.200} lacks the columns {missing!r:.300}, "
            f"and has {sorted(unknown or record_names)!r:.300}."
        )
    return matched
