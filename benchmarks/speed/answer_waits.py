"""The row that times the wait from an answer to the next pair, in the terminal and on the page."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from battleship.benchmarks.common.measurement import measure_wall_seconds
from battleship.benchmarks.speed.processes import get_command, serve
from battleship.benchmarks.speed.report import ReportLine, SpeedConfig, compare_runs
from battleship.benchmarks.speed.whole_jobs import POOL_SETTINGS, write_pool
from battleship.clients import Client

# Faster than a person can read a pair. The answers span several batches.
READING_SECONDS, ANSWER_COUNT = 0.4, 25
_TIMEOUT_SECONDS = 1800
_PROMPT = r"The same\?.*> "
# Presses a key, and resolves to the seconds until the next frame that shows another pair.
_ANSWER_SCRIPT = """async (key) => {
  const getPair = () => document.querySelector("#pair").firstChild;
  const [answered, started] = [getPair(), performance.now()];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  do await new Promise(requestAnimationFrame);
  while (!getPair() || getPair() === answered);
  return (performance.now() - started) / 1000;
}"""

type LabelCommand = list[str]


def measure_answer_waits(config: SpeedConfig) -> Iterator[ReportLine]:
    """The versions run one after the other, so that neither trains while the other is timed."""
    terminal_runs: list[list[list[float]]] = [[], []]
    with TemporaryDirectory() as directory:
        records = write_pool(config, Path(directory)).files[0]
        for index, python in enumerate(filter(None, config.versions)):
            with serve(python) as (address, _):
                command = _start_session(python, address, records)
                [terminal_runs[index]] = config.repeat_runs(_time_terminal, [command])
                if not index:
                    page_runs = config.repeat_runs(_time_page, [command, None])
                    with Client(address) as client:
                        count = client.session(command[2]).status(estimate=False).candidate_count
    for name, runs in (("in the terminal", terminal_runs), ("on the page", page_runs)):
        path = f"From an answer to the next pair {name}, {count:,} candidates"
        yield compare_runs(path, runs, max, _format_waits)._replace(target="under 100 ms")


def _start_session(python: Path, address: str, records: Path) -> LabelCommand:
    settings = records.with_name("settings.toml")
    settings.write_text(POOL_SETTINGS)
    program, server = get_command(python), f"--server={address}"
    command = [program, "start", str(records), f"--settings={settings}", server]
    session_id = subprocess.check_output(command, text=True).strip()
    return [program, "label", session_id, server]


def _time_terminal(command: LabelCommand) -> list[float]:
    import pexpect  # type: ignore[import-untyped]

    def answer_pair(key: str) -> None:
        terminal.send(key)
        terminal.expect(_PROMPT)

    with closing(pexpect.spawn(command[0], command[1:], timeout=_TIMEOUT_SECONDS)) as terminal:
        terminal.delaybeforesend = None
        terminal.expect(_PROMPT)
        return _time_answers(lambda key: measure_wall_seconds(partial(answer_pair, key)))


def _time_page(command: LabelCommand) -> list[float]:
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which(os.environ.get("CHROMIUM", "chromium"))):
        raise FileNotFoundError("Put chromium on the path, or name the browser in CHROMIUM.")
    with ExitStack() as stack:
        pipe, null = subprocess.PIPE, subprocess.DEVNULL
        page_server = stack.enter_context(
            subprocess.Popen([*command, "--web"], stdout=pipe, stderr=null, text=True)
        )
        stack.callback(page_server.terminate)
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=chromium)
        page = browser.new_page()
        page.goto(next(page_server.stdout or iter(()), "").strip())
        page.wait_for_selector("#pair *", timeout=1000 * _TIMEOUT_SECONDS)
        return _time_answers(partial(page.evaluate, _ANSWER_SCRIPT))


def _time_answers(time_answer: Callable[[str], float]) -> list[float]:
    """The answers are arbitrary: each one starts a training, whether it is right or not."""
    seconds = []
    for key in islice(cycle("yn"), ANSWER_COUNT):
        time.sleep(READING_SECONDS)
        seconds.append(time_answer(key))
    return seconds


def _format_waits(runs: Sequence[Sequence[float]]) -> str:
    middle, longest = median(map(median, runs)), median(max(seconds) for seconds in runs)
    return f"median {1000 * middle:,.1f} ms, longest {1000 * longest:,.1f} ms"
