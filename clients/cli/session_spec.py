"""Starts or resumes a session from the files and options of a command."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from battleship.clients.cli.progress import show_progress
from battleship.clients.client import Client
from battleship.clients.messages.encoding import LabelerType
from battleship.clients.messages.settings import read_settings
from battleship.clients.messages.upload import LocalTables
from battleship.clients.results import IS_MATCH_BY_ANSWER, Label, Vote
from battleship.clients.session import Session
from battleship.clients.tables.columns import Columns
from battleship.clients.tables.naming import RecordNames, get_display_names, name_tables
from battleship.clients.tables.pair_files import PairFile
from battleship.clients.tables.reader import read_table


@dataclass(frozen=True)
class SessionSpec:
    left: Path
    right: list[Path] | None
    id_column: list[str] | None
    pairs: Path | None
    labels: Path | None
    show: list[str] | None
    hide: list[str] | None
    settings: Path | None
    seed: int
    encoding: str | None
    from_model: Path | None = None

    @property
    def tables(self) -> list[Path]:
        return [self.left, *(self.right or ())]

    @property
    def inputs(self) -> list[Path | None]:
        return [*self.tables, self.pairs, self.labels, self.settings, self.from_model]

    def start_session(
        self, client: Client, name: str | None = None, *, resume: bool = False
    ) -> Session:
        """Start the session. With `resume`, the same data and options return the same session."""
        name = name or " + ".join(path.name for path in self.tables)
        with show_progress("reading") as on_progress:
            tables = [read_table(path, self.encoding) for path in self.tables]
            options = self._build_options(name, tables)
            model = [self.from_model.read_bytes()] if self.from_model else []
            labels = self._read_pairs(self.labels, tables).read_labels() if self.labels else None
            start_session = partial(
                client.start_session,
                *tables,
                display_names=get_display_names(self.tables),
                start_from=self.from_model,
                on_progress=on_progress,
            )
            if not resume:
                return start_session(**options, labels=labels)
            changed: list[Session] = []
            while True:
                session = start_session(
                    **options, request_id=_compute_digest(tables, options, *model)
                )
                if session.status(wait=False).data_version == 1:
                    break
                # Its records were changed, so it no longer represents the files.
                changed.append(session)
                options["name"] = f"{name} ({len(changed) + 1})"
            for source in reversed(changed):
                copy_votes(source, session, "human")
                copy_votes(source, session, "machine")
            if labels:
                session.import_labels(labels)
                session.wait_until_ready(on_progress)
            return session

    @property
    def _id_columns(self) -> str | list[str]:
        id_columns = self.id_column or [""]
        return id_columns[0] if len(id_columns) == 1 else id_columns

    def _read_pairs(self, path: Path, tables: list[Columns]) -> PairFile:
        local = LocalTables(tables, name_tables(self.tables), self._id_columns, self.hide or ())
        return local.resolve_ids(PairFile(path, self.encoding))

    def _build_options(self, name: str, tables: list[Columns]) -> dict[str, Any]:
        return {
            "name": name,
            "table_names": name_tables(self.tables),
            "id_column": self._id_columns,
            "pairs": self._read_pairs(self.pairs, tables).read_ids() if self.pairs else None,
            "shown": sorted(self.show or ()),
            "hidden": sorted(self.hide or ()),
            "settings": read_settings(self.settings) if self.settings else None,
            "seed": self.seed,
        }


def _compute_digest(*content: object) -> str:
    return hashlib.sha256(repr(content).encode()).hexdigest()


def copy_votes(source: Session, target: Session, labeler_type: LabelerType) -> None:
    """Copy the votes on records that are equal in both. Existing votes in `target` are kept."""
    existing = {
        (label.left_id, label.right_id, vote.labeler, vote.imported)
        for label in target.labels(history=True, labeler_type=labeler_type)
        for vote in label.votes
    }
    missing = [
        (label, vote)
        for label in source.labels(history=True, values=True, labeler_type=labeler_type)
        for vote in _get_latest_votes(label)
        if (label.left_id, label.right_id, vote.labeler, vote.imported) not in existing
    ]
    if not missing:
        return
    names = RecordNames(table.name for table in target.tables)
    rows = {
        (record.table, names.join(record.table, record.id)): record.values
        for cluster in target.clusters(values=True)
        for record in cluster
    }
    imports = []
    answers: defaultdict[str, dict[tuple[str, str], Vote]] = defaultdict(dict)
    withdrawals = defaultdict(list)
    for label, vote in missing:
        pair = label.left_id, label.right_id
        current = rows.get((label.left_table, pair[0])), rows.get((label.right_table, pair[1]))
        if vote.outdated or current != (label.left, label.right):
            continue
        if vote.answer == "withdrawn":
            withdrawals[vote.labeler].append(pair)
        elif vote.imported and labeler_type == "human":
            imports.append((*pair, IS_MATCH_BY_ANSWER[vote.answer]))
        else:
            answers[vote.labeler][pair] = vote
    target.import_labels(imports)
    for labeler, votes in answers.items():
        target.submit_labels(
            [(*pair, IS_MATCH_BY_ANSWER[vote.answer]) for pair, vote in votes.items()],
            labeler,
            labeler_type=labeler_type,
            confidences=[vote.confidence for vote in votes.values()],
            reasons=[vote.reason for vote in votes.values()],
        )
    for labeler, pairs in withdrawals.items():
        target.withdraw_labels(pairs, labeler, labeler_type=labeler_type)


def _get_latest_votes(label: Label) -> list[Vote]:
    """Return each labeler's last vote, and the last imported one for the next import's diff."""
    last_import = [vote for vote in label.votes if vote.imported][-1:]
    last_votes = {vote.labeler: vote for vote in label.votes}.values()
    return [*last_import, *(vote for vote in last_votes if not vote.imported)]
