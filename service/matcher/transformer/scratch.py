"""Temporary directories for weights, which derive from records and must not survive a crash."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_DIRECTORY_PREFIX = "battleship-weights-"
_LOCK_FILENAME = "lock"
_FILES_DIRECTORY = "files"


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a directory whose file lock marks it as in use until the process exits."""
    with (
        tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX) as directory,
        FileLock(Path(directory, _LOCK_FILENAME), thread_local=False),
    ):
        (files_directory := Path(directory, _FILES_DIRECTORY)).mkdir()
        yield files_directory


def remove_orphaned_scratch_directories() -> None:
    """Remove this user's scratch directories that no process has locked."""
    # A directory without its `files` subdirectory may be about to be locked.
    for directory in Path(tempfile.gettempdir()).glob(f"{_DIRECTORY_PREFIX}*/{_FILES_DIRECTORY}"):
        # A held lock raises filelock.Timeout, a subclass of OSError.
        with suppress(OSError):
            if directory.parent.lstat().st_uid == os.getuid():
                with FileLock(directory.with_name(_LOCK_FILENAME), blocking=False):
                    shutil.rmtree(directory.parent)
