"""`battleship benchmark`."""

import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import product
from pathlib import Path
from statistics import mean
from typing import Annotated, Any, NamedTuple

import typer
from typer import Argument, Option

from battleship.benchmarks.accuracy import protocols
from battleship.benchmarks.accuracy.estimates import format_estimate_tables
from battleship.benchmarks.common import datasets
from battleship.benchmarks.common.charts import draw_curves
from battleship.benchmarks.common.reporting import (
    Results,
    format_f1_table,
    format_time_table,
    track_progress,
)
from battleship.benchmarks.common.runs import ExperimentDesign, InitialLabels, RunPlan, RunResult
from battleship.benchmarks.common.server import (
    run_temporary_server,
)
from battleship.benchmarks.experiments import exhibits
from battleship.benchmarks.experiments.grid import ExperimentGrid
from battleship.clients import Client

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Protocol(StrEnum):
    WHOLE_TABLE = "whole-table"
    PAPER = "paper"
    COLD = "cold"


class _ProtocolSpec(NamedTuple):
    run: Callable[[Client, Path, RunPlan], RunResult]
    supports: Callable[[Path], bool]
    batch_size: int
    min_label_count: int
    default_label_count: int
    initial_labels: InitialLabels

    def build_plan(self, labels: int | None, step: int, **options: Any) -> RunPlan:
        max_label_count = max(
            self.default_label_count if labels is None else labels, self.min_label_count
        )
        checkpoints = [*range(self.min_label_count, max_label_count, step), max_label_count]
        return RunPlan(
            checkpoints, self.batch_size, 0, initial_labels=self.initial_labels, **options
        )


_PROTOCOL_SPECS = {
    Protocol.WHOLE_TABLE: _ProtocolSpec(
        protocols.run_whole_table_protocol,
        datasets.has_whole_tables,
        20,
        0,
        300,
        InitialLabels.NO_LABELS,
    ),
    Protocol.PAPER: _ProtocolSpec(
        protocols.run_paper_protocol, datasets.has_splits, 100, 100, 900, InitialLabels.SEED_LABELS
    ),
    Protocol.COLD: _ProtocolSpec(
        protocols.run_paper_protocol, datasets.has_splits, 10, 0, 50, InitialLabels.NO_LABELS
    ),
}


@app.command()
def run_benchmark(
    data: Annotated[
        list[Path],
        Argument(exists=True, file_okay=False, help="Data sets, or a directory that holds them."),
    ],
    protocol: Annotated[
        list[Protocol] | None, Option(help="Repeatable.", show_default="all")
    ] = None,
    reproduce: Annotated[
        list[str] | None,
        Option(
            help=f"Rerun the paper instead: all, or {', '.join(exhibits.EXHIBITS)}. Repeatable."
        ),
    ] = None,
    jobs: Annotated[int, Option(min=1, help="How many runs --reproduce makes at once.")] = 1,
    seeds: Annotated[int, Option(min=1, help="How many seeds, from 0.")] = 3,
    labels: Annotated[
        int | None, Option(min=0, help="The label budget.", show_default="300; paper 900; cold 50")
    ] = None,
    every: Annotated[int, Option(min=1, help="Score after this many labels.")] = 100,
    wrong: Annotated[float, Option(min=0, max=1, help="The share of wrong answers.")] = 0,
    machine_labels: Annotated[
        int, Option(min=0, help="How many answers a machine gives before the first label.")
    ] = 0,
    replay: Annotated[
        str, Option(metavar="NAME", help="The file of the machine's answers in each data set.")
    ] = RunPlan.replay_file_name,
    machine_wrong: Annotated[
        float | None,
        Option(min=0, max=1, help="Instead of a replay: the truth, with this share flipped."),
    ] = None,
    review: Annotated[
        int, Option(min=0, help="How many true answers to give in review at the end.")
    ] = 0,
    estimate: Annotated[
        bool, Option("--estimate", help="Also check the session's estimate against the truth.")
    ] = False,
    settings: Annotated[
        Path | None, Option(exists=True, dir_okay=False, help="Session settings, as TOML.")
    ] = None,
    server: Annotated[str | None, Option(show_default="a temporary one")] = None,
    out: Annotated[Path, Option(help="The directory for the results.")] = Path("benchmark-results"),
) -> None:
    """Label from truth files, print F1 and times, and draw the learning curves."""
    options = {
        "settings": tomllib.loads(settings.read_text(encoding="utf-8")) if settings else {},
        "error_rate": wrong,
        "checks_estimate": estimate,
        "machine_answer_count": machine_labels,
        "replay_file_name": replay,
        "machine_error_rate": machine_wrong,
        "review_count": review,
    }
    names = [Protocol.PAPER] if reproduce else protocol or list(Protocol)
    if machine_wrong is not None and not machine_labels:
        raise typer.BadParameter("--machine-wrong needs --machine-labels.")
    if machine_labels or review:
        if reproduce or set(protocol or ()) - {Protocol.WHOLE_TABLE}:
            raise typer.BadParameter("--machine-labels and --review need the whole-table protocol.")
        names = [Protocol.WHOLE_TABLE]

    def is_supported(name: Protocol, directory: Path) -> bool:
        needs_replay = machine_labels and machine_wrong is None
        has_answers = not needs_replay or (directory / replay).is_file()
        return has_answers and _PROTOCOL_SPECS[name].supports(directory)

    designs = {
        name: ExperimentDesign(
            directories, range(seeds), _PROTOCOL_SPECS[name].build_plan(labels, every, **options)
        )
        for name in names
        if (directories := _find_data_sets(data, partial(is_supported, name)))
    }
    if not designs:
        raise typer.BadParameter("No data set there has the files that the protocol needs.")
    if reproduce:
        _reproduce_paper(
            _resolve_exhibit_names(reproduce), designs[Protocol.PAPER], server, jobs, out
        )
        return
    with _connect_client(server) as client:
        for name, design in designs.items():
            _report_results(name, _run_protocol(client, name, design), out)


def _run_protocol(client: Client, protocol: Protocol, design: ExperimentDesign) -> Results:
    results: dict[str, list[RunResult]] = {directory.name: [] for directory in design.directories}
    runs = list(product(design.directories, design.seeds))
    for directory, seed in track_progress(runs, len(runs), protocol):
        plan = replace(design.base_plan, seed=seed)
        results[directory.name].append(_PROTOCOL_SPECS[protocol].run(client, directory, plan))
    return results


def _resolve_exhibit_names(names: list[str]) -> list[str]:
    if unknown := set(names) - {"all", *exhibits.EXHIBITS}:
        raise typer.BadParameter(
            f"Choose all, or {', '.join(exhibits.EXHIBITS)}: not {min(unknown)}."
        )
    return list(exhibits.EXHIBITS) if "all" in names else names


def _reproduce_paper(
    names: list[str],
    design: ExperimentDesign,
    server: str | None,
    jobs: int,
    output_directory: Path,
) -> None:
    with ExitStack() as stack:
        # A temporary server for each job, since one matcher trains one model at a time.
        clients = [stack.enter_context(_connect_client(server)) for _ in range(jobs)]
        exhibits.reproduce_exhibits(
            names, ExperimentGrid(design, clients, output_directory / "runs"), output_directory
        )


def _find_data_sets(data: list[Path], is_supported: Callable[[Path], bool]) -> list[Path]:
    candidates = (
        candidate for path in data for candidate in [path.resolve(), *sorted(path.iterdir())]
    )
    return [directory for directory in candidates if is_supported(directory)]


@contextmanager
def _connect_client(address: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        if address is None:
            address = stack.enter_context(run_temporary_server())
        yield stack.enter_context(Client(address))


def _report_results(protocol: Protocol, results: Results, output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    chart = output_directory / f"{protocol}.png"
    panels = {
        name: {measure: [run.curves[measure] for run in runs] for measure in runs[0].curves}
        for name, runs in results.items()
    }
    draw_curves(panels, chart)
    print(f"The {protocol} protocol, with learning curves in {chart}\n")
    print(format_f1_table(results), format_time_table(results), sep="\n")
    for name, runs in results.items():
        if call_count := mean(run.machine_call_count for run in runs):
            print(f"{name}: the machine was asked {call_count:,.0f} pairs.")
    if next(iter(results.values()))[0].estimates:
        print(format_estimate_tables(results))
