"""A child process that runs torch.

The parent never imports torch, survives an out-of-memory kill, and can cancel a task mid-step.
"""

import logging
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from threading import Lock, Thread
from typing import Any

from .datatypes import Progress, ProgressCallback, TransformerError, ignore_progress

log = logging.getLogger(__name__)

PROGRESS_INTERVAL_SECONDS = 0.5


class WorkerProcess:
    """Runs one task at a time. The child starts on first use, and restarts after a failure."""

    def __init__(self, thread_count: int, niceness: int = 0) -> None:
        self._child_arguments = thread_count, niceness
        self._child: BaseProcess | None = None
        self._lock = Lock()

    def run[T](
        self, task: Callable[[ProgressCallback], T], on_progress: ProgressCallback = ignore_progress
    ) -> T:
        """Call `on_progress` at a fixed interval. It cancels the task by raising."""
        with self._lock:
            try:
                if not (self._child and self._child.is_alive()):
                    self._start_child()
                self._send_task(task)
                result: T = self._wait_for_result(on_progress)
            except BaseException:
                self.close()
                raise
            return result

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.join()

    def _start_child(self) -> None:
        # A child forked after OpenMP work hangs.
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        child = context.Process(
            target=_serve_tasks, args=(child_connection, *self._child_arguments), daemon=True
        )
        child.start()
        child_connection.close()
        self._child = child

    def _send_task(self, task: Callable[[ProgressCallback], Any]) -> None:
        try:
            self._connection.send(task)
        except OSError:
            raise _create_exit_error() from None

    def _wait_for_result(self, on_progress: ProgressCallback) -> Any:
        progress = Progress("starting")
        while True:
            on_progress(progress)
            deadline = time.monotonic() + PROGRESS_INTERVAL_SECONDS
            while (timeout := deadline - time.monotonic()) > 0 and self._connection.poll(timeout):
                message = self._receive_message()
                if not isinstance(message, Progress):
                    return message
                progress = message

    def _receive_message(self) -> Any:
        try:
            message = self._connection.recv()
        except (EOFError, OSError):
            raise _create_exit_error() from None
        if isinstance(message, TransformerError):
            raise message
        return message


def _create_exit_error() -> TransformerError:
    return TransformerError(
        "The transformer's process died, possibly because it ran out of memory."
    )


def _serve_tasks(connection: Connection, thread_count: int, niceness: int) -> None:
    Thread(target=_exit_with_parent, daemon=True).start()
    # SIGINT reaches the whole process group, and would be recorded as a failure of the job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.nice(niceness)
    # torch reads these on import. Spin-waiting threads slow each other on a loaded machine.
    os.environ |= {"OMP_NUM_THREADS": str(thread_count), "OMP_WAIT_POLICY": "PASSIVE"}
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    while True:
        try:
            task = connection.recv()
        except EOFError:
            return
        connection.send(_run_task(task, connection.send))


def _run_task(task: Callable[[ProgressCallback], Any], on_progress: ProgressCallback) -> Any:
    try:
        return task(on_progress)
    except Exception as error:
        # The messages of other exceptions may contain record values or server paths.
        is_public = isinstance(error, TransformerError)
        reason = error if is_public else f"{type(error).__name__}."
        stack = "".join(traceback.format_tb(error.__traceback__))
        log.error("The transformer failed: %s\n%s", reason, stack, exc_info=is_public)
        error_type = type(error) if is_public else TransformerError
        return error_type(f"{reason} The matcher's log has the details.")


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
