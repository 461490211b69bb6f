"""Renders bounded, escaped HTML tables, which notebooks show for results."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from html import escape
from itertools import islice
from typing import Any

MAX_ROWS = 20
MAX_COLUMNS = 40
MAX_FIELDS = 100
MAX_CELL_CHARACTERS = 100
# Jupyter typesets the text between two dollar signs as LaTeX, except inside these classes.
_TABLE_START = '<table class="tex2jax_ignore mathjax_ignore">'


def render_table(
    header: Iterable[str],
    rows: Iterable[Iterable[object]],
    caption: str,
    max_row_count: int = MAX_ROWS,
) -> str:
    body = [_render_row("td", row) for row in islice(rows, max_row_count + 1)]
    if len(body) > max_row_count:
        body[-1] = _render_row("td", ["…"])
    return (
        f"{_TABLE_START}<caption>{_format_cell(caption)}</caption>"
        f"<thead>{_render_row('th', header)}</thead><tbody>{''.join(body)}</tbody></table>"
    )


def render_fields(result: Any) -> str:
    """Render a dataclass with a row for each field, including those of nested dataclasses."""
    return render_table(["field", "value"], _iter_fields(result), type(result).__name__, MAX_FIELDS)


def _iter_fields(result: Any, prefix: str = "") -> Iterator[tuple[str, object]]:
    for name in (field.name for field in fields(result)):
        value = getattr(result, name)
        if is_dataclass(value):
            yield from _iter_fields(value, f"{prefix}{name}.")
        elif isinstance(value, list | dict):
            yield prefix + name, f"{len(value):,} in total"
        else:
            yield prefix + name, value


def _render_row(tag: str, values: Iterable[object]) -> str:
    cells = list(map(_format_cell, islice(values, MAX_COLUMNS + 1)))
    if len(cells) > MAX_COLUMNS:
        cells[-1] = "…"
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>"


def _format_cell(value: object) -> str:
    text = f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
    return escape(text[:MAX_CELL_CHARACTERS] + "…" * (len(text) > MAX_CELL_CHARACTERS))
