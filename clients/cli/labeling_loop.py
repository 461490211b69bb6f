"""Interactive labeling in the terminal. Each answer is stored immediately."""

import os
import re
import sys
import termios
import tty
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from rich.text import Text

from battleship.clients.batch import Batch
from battleship.clients.cli.console import format_count, print_message
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.views.pair import render_machine_vote, render_pair
from battleship.clients.cli.views.screen import stderr
from battleship.clients.cli.views.status import print_estimate
from battleship.clients.diffs import BatchPair
from battleship.clients.results import Vote
from battleship.clients.session import Session

END_OF_INPUT = "\x04"
# Arrow and function keys arrive as sequences that end in an ordinary letter.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|O?.)?")


class Keyboard:
    """Reads single key presses from the terminal."""

    def __enter__(self) -> Self:
        self._descriptor = sys.stdin.fileno()
        self._original_mode = termios.tcgetattr(self._descriptor)
        self._pressed: deque[str] = deque()
        tty.setcbreak(self._descriptor)
        return self

    def __exit__(self, *exception: object) -> None:
        if os.isatty(self._descriptor):  # not after its window was closed
            termios.tcsetattr(self._descriptor, termios.TCSAFLUSH, self._original_mode)

    def read_key(self) -> str:
        while not self._pressed:
            text = os.read(self._descriptor, 1024).decode(errors="replace") or END_OF_INPUT
            self._pressed.extend(_ESCAPE_SEQUENCE.sub("", text).lower())
        return self._pressed.popleft()

    def discard_pending_input(self) -> None:
        self._pressed.clear()
        termios.tcflush(self._descriptor, termios.TCIFLUSH)


# Small, so that the selection soon reflects the answers.
BATCH_SIZE = 5
# The next batch is selected in the background once this many pairs are unanswered.
PREFETCH_LENGTH = 2
ANSWERS = {"y": True, "n": False, "u": None}
KEYS = {"y": "yes", "n": "no", "u": "unsure", "z": "undo", "q": "quit"}
KEY_ALIASES = {"\x7f": "z", END_OF_INPUT: "q"}
PURPOSES = {
    "conflict": "its label contradicts others",
    "undecided": "the answers so far decide nothing",
    "suspect": "its label may be a mistake",
    "split": "no would split a cluster",
    "merge": "yes would merge two clusters",
    "disagreement": "a machine labeler and the model disagree",
    "band": "the model is unsure",
}


class LabelingLoop:
    def __init__(
        self,
        session: Session,
        labeler: str | None,
        budget: int | None,
        review: bool = False,
        audit: bool = False,
    ) -> None:
        self._session = session
        self._labeler = labeler
        self._budget = budget
        self._review, self._audit = review, audit
        self._batch: Batch | None = None
        self._prefetched: Future[Batch] | None = None
        self._pending: deque[BatchPair] = deque()
        self._answered: list[BatchPair] = []
        # This labeler's answers to each pair, so that an undo in review restores the previous one.
        self._history: defaultdict[tuple[str, str], list[bool | None]] = defaultdict(list)
        self._machine_votes: dict[tuple[str, str], Sequence[Vote]] = {}

    def run(self, prints_estimate: bool = True) -> None:
        with show_progress("waiting for the model") as on_progress:
            status = self._session.wait_until_ready(on_progress)
        if status.label_count:
            print_message(f"Going on from {format_count(status.label_count, 'label')}.")
        if self._review:
            self._load_answer_history()
        try:
            with ThreadPoolExecutor(1) as executor, Keyboard() as keyboard:
                self._label_until_done(keyboard, executor)
        finally:
            self._release_batch()
            if self._prefetched and not self._prefetched.exception():
                self._prefetched.result().release()
            print_message(f"\nStored {format_count(len(self._answered), 'answer')}.")
        if self._answered and prints_estimate:
            with show_progress("estimating"):
                status = self._session.status()
            print_estimate(status.estimate)

    def _load_answer_history(self) -> None:
        for label in self._session.labels(undecided=True):
            self._history[label.left_id, label.right_id] = [
                None if vote.answer == "unsure" else vote.answer == "match"
                for vote in label.votes
                if vote.labeler == (self._labeler or "") and not vote.outdated
            ]

    def _label_until_done(self, keyboard: Keyboard, executor: ThreadPoolExecutor) -> None:
        while len(self._answered) != self._budget and (
            self._pending or self._advance_batch(keyboard)
        ):
            self._show_pair()
            if self._needs_prefetch():
                self._prefetched = executor.submit(self._fetch_batch, wait=False)
            key = _read_choice(keyboard)
            if key == "q":
                return
            if key == "z":
                self._undo_answer()
            else:
                self._submit_answer(ANSWERS[key])

    def _needs_prefetch(self) -> bool:
        pair_count = len(self._answered) + len(self._pending)
        is_within_budget = self._budget is None or pair_count < self._budget
        return is_within_budget and not self._prefetched and len(self._pending) <= PREFETCH_LENGTH

    def _fetch_batch(self, *, wait: bool) -> Batch:
        return self._session.next_batch(
            BATCH_SIZE, self._labeler, review=self._review, audit=self._audit, wait=wait, diffs=True
        )

    def _advance_batch(self, keyboard: Keyboard) -> bool:
        """Queue the pairs of the next batch, and return whether there are any."""
        self._release_batch()
        if self._prefetched and self._prefetched.done() and self._queue_prefetched():
            return True
        with show_progress("choosing the next questions"):
            # Only a model that covers every answer can tell that no pair is left.
            has_pairs = self._queue_prefetched() or self._queue_fresh_batch()
        # A key pressed during the wait would answer a pair that nobody has seen.
        keyboard.discard_pending_input()
        if not has_pairs:
            self._print_empty_reason()
        return has_pairs

    def _queue_prefetched(self) -> bool:
        if self._prefetched:
            self._batch, self._prefetched = self._prefetched.result(), None
            # It can repeat a pair that was pending without a lease, as after an undo.
            answered = {pair.pair_key for pair in self._answered}
            self._pending.extend(pair for pair in self._batch if pair.pair_key not in answered)
        return bool(self._pending)

    def _queue_fresh_batch(self) -> bool:
        self._release_batch()
        self._batch = self._fetch_batch(wait=True)
        self._pending.extend(self._batch)
        return bool(self._pending)

    def _print_empty_reason(self) -> None:
        if self._batch is None or not self._batch.pool_spent:
            print_message("All remaining pairs are with other labelers. Try again later.")
        elif self._review or self._audit:
            print_message(f"Nothing is left to {'review' if self._review else 'audit'}.")
        else:
            print_message("The pool is spent: every candidate pair has been answered.")

    def _show_pair(self) -> None:
        total = f" of {self._budget}" if self._budget else ""
        purpose = PURPOSES.get(self._pending[0].purpose)
        heading = f"\nPair {len(self._answered) + 1}{total}"
        stderr.print(f"{heading}: {purpose}" if purpose else heading, style="bold")
        stderr.print(render_pair(self._pending[0]))
        # Other pairs show no vote, because an audit and a second opinion must be independent.
        if self._pending[0].purpose == "disagreement":
            self._print_machine_votes(self._pending[0])
        legend = (
            Text.assemble((f"[{key}]", "bold cyan"), f" {word}") for key, word in KEYS.items()
        )
        stderr.print("The same?", *legend, sep="  ", end=" > ")

    def _print_machine_votes(self, pair: BatchPair) -> None:
        ids = pair.left_id, pair.right_id
        if ids not in self._machine_votes:
            self._machine_votes = {
                (label.left_id, label.right_id): label.votes
                for label in self._session.labels(labeler_type="machine")
            }
        # The vote may be on an exact duplicate of the pair.
        for vote in self._machine_votes.setdefault(ids, []):
            if not vote.outdated:
                stderr.print(render_machine_vote(vote))

    def _submit_answer(self, is_match: bool | None) -> None:
        pair = self._pending[0]
        self._session.submit_labels(
            [(pair.left_id, pair.right_id, is_match)], self._labeler, pair_keys=[pair.pair_key]
        )
        self._history[pair.left_id, pair.right_id].append(is_match)
        self._answered.append(self._pending.popleft())

    def _undo_answer(self) -> None:
        if not self._answered:
            print_message("There is nothing to undo.")
            return
        pair = self._answered.pop()
        ids = pair.left_id, pair.right_id
        self._history[ids].pop()
        if earlier := self._history[ids]:
            self._session.submit_labels(
                [(*ids, earlier[-1])], self._labeler, pair_keys=[pair.pair_key]
            )
        else:
            self._session.withdraw_labels([ids], self._labeler)
        self._pending.appendleft(pair)

    def _release_batch(self) -> None:
        if self._batch is not None:
            self._batch.release()
            self._batch = None


def _read_choice(keyboard: Keyboard) -> str:
    key = ""
    while key not in KEYS:
        key = keyboard.read_key()
        key = KEY_ALIASES.get(key, key)
    print_message(KEYS[key])
    return key
