"""Renders two records side by side, with their differences highlighted."""

from collections.abc import Iterable

from rich import box
from rich.table import Column, Table
from rich.text import Text

from battleship.clients.cli.console import escape_control_characters
from battleship.clients.diffs import RELATION_SIGNS, BatchPair, Segment
from battleship.clients.results import Vote

MAX_CHARACTERS = 500
MARK_STYLES = {"similar": "yellow", "different": "bold underline yellow"}


def render_pair(pair: BatchPair) -> Table:
    ids = pair.left_id, pair.right_id
    left, right = (
        Column(Text(escape_control_characters(f"{title} {record_id}")), ratio=1, overflow="fold")
        for title, record_id in zip(pair.diff.titles, ids, strict=True)
    )
    names = Column(style="dim", max_width=20, overflow="fold")
    table = Table(names, left, Column(width=1), right, box=box.SIMPLE_HEAD, expand=True)
    for field in pair.diff.fields:
        if field.relation != "both_blank":
            table.add_row(
                escape_control_characters(field.name),
                _render_value(field.left),
                RELATION_SIGNS.get(field.relation, ""),
                _render_value(field.right),
            )
    return table


def render_machine_vote(vote: Vote) -> Text:
    answer = f"Machine {vote.labeler or '(unnamed)'} voted {vote.answer.replace('_', '-')}"
    line = f"{answer}: {vote.reason}" if vote.reason else f"{answer}."
    return Text(escape_control_characters(" ".join(line.split())), style="dim")


def _render_value(segments: Iterable[Segment]) -> Text:
    value = Text()
    for text, mark in segments:
        value.append(escape_control_characters(text), MARK_STYLES.get(mark))
    return value if len(value) <= MAX_CHARACTERS else value[:MAX_CHARACTERS] + "…"
