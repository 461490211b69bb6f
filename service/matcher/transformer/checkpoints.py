"""Stores trained transformers at an fsspec URL, in `<session id>/<fencing token>/`."""

import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from fsspec import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from battleship.linkage.records import Pairs
from battleship.model.hybrid.score_cache import RecordHashes
from battleship.model.transformer.datatypes import Predictions
from battleship.service.common.errors import StartupError
from battleship.service.matcher.transformer.scratch import (
    create_scratch_directory,
    remove_orphaned_scratch_directories,
)
from battleship.v1.session_pb2 import TransformerStatus

# The name under which 0.1.0 stored it.
_PREDICTIONS_FILENAME = "verdicts.npz"
_MODEL_DIRECTORY = "model"


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint without its weights, which only the transformer's worker processes read."""

    summary: TransformerStatus
    pairs: Pairs
    predictions: Predictions
    # The records at the time of training. A checkpoint of 0.1.0 has none, and is valid only until
    # the tables change.
    record_hashes: RecordHashes | None


class CheckpointStore:
    def __init__(self, url: str) -> None:
        try:
            self._filesystem, self._root = url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise StartupError(f"--checkpoint-url cannot be used: {error}") from error
        self._download_directory: Path | None = None
        self._exit_stack = ExitStack()
        remove_orphaned_scratch_directories()

    def close(self) -> None:
        self._exit_stack.close()

    def reserve(self, name: str) -> None:
        """Create the directory. `write` does not, so a removed directory is never recreated."""
        self._filesystem.makedirs(self._join_path(name, _MODEL_DIRECTORY), exist_ok=True)

    def write(self, name: str, checkpoint: Checkpoint, weights_directory: Path) -> None:
        for path in weights_directory.iterdir():
            self._filesystem.put_file(str(path), self._join_path(name, _MODEL_DIRECTORY, path.name))
        with self._filesystem.open(self._join_path(name, _PREDICTIONS_FILENAME), "wb") as file:
            summary = np.frombuffer(checkpoint.summary.SerializeToString(), np.uint8)
            arrays = {"pairs": checkpoint.pairs, **checkpoint.predictions._asdict()}
            if checkpoint.record_hashes is not None:
                arrays["record_hashes"] = checkpoint.record_hashes
            np.savez(file, summary=summary, **arrays)

    def read(self, name: str) -> Checkpoint:
        with (
            self._filesystem.open(self._join_path(name, _PREDICTIONS_FILENAME), "rb") as file,
            np.load(file, allow_pickle=False) as arrays,
        ):
            summary = TransformerStatus.FromString(arrays["summary"].tobytes())
            predictions = Predictions(arrays["log_odds"], arrays["vectors"])
            return Checkpoint(summary, arrays["pairs"], predictions, arrays.get("record_hashes"))

    def get_weights_directory(self, name: str) -> Path:
        """Return the weights' local directory. A download evicts the session's previous one."""
        if isinstance(self._filesystem, LocalFileSystem):
            return Path(self._join_path(name, _MODEL_DIRECTORY))
        self._download_directory = self._download_directory or self._exit_stack.enter_context(
            create_scratch_directory()
        )
        directory = self._download_directory / name
        if not directory.exists():
            shutil.rmtree(directory.parent, ignore_errors=True)
            partial_download = directory.with_name("partial")
            self._filesystem.get(
                self._join_path(name, _MODEL_DIRECTORY), str(partial_download), recursive=True
            )
            partial_download.rename(directory)
        return directory

    def remove(self, name: str) -> None:
        """Remove checkpoint `name`, or all checkpoints of a session if `name` is its id."""
        with suppress(FileNotFoundError):
            self._filesystem.rm(self._join_path(name), recursive=True)

    def remove_stale_downloads(self, has_checkpoint: Callable[[str], bool]) -> None:
        """Remove the local copies of discarded checkpoints, which every matcher may have."""
        for directory in self._download_directory.iterdir() if self._download_directory else ():
            if not has_checkpoint(directory.name):
                shutil.rmtree(directory, ignore_errors=True)

    def _join_path(self, *parts: str) -> str:
        return "/".join([self._root, *parts])
