"""Formats a session's status and its quality estimate."""

from collections.abc import Iterator

from battleship.clients.cli.console import format_count, print_message
from battleship.clients.cli.views.screen import print_table
from battleship.clients.results import (
    Agreement,
    Estimate,
    Field,
    LabelerSummary,
    Status,
    TransformerStatus,
)

MAX_LABELER_ROWS = 10


def print_status(status: Status) -> None:
    print_table([], _iter_status_rows(status))


def print_sessions(sessions: list[Status]) -> None:
    if not sessions:
        print_message("There are no sessions. `battleship start` makes one.")
        return
    rows = (
        [status.id, status.name, _format_start_time(status), f"{status.label_count:,}"]
        for status in sessions
    )
    print_table(["Session", "Name", "Started", "Labels"], rows)


def format_answer_counts(status: Status) -> str:
    counts = format_count(status.label_count, "label")
    if status.machine_answer_count:
        counts += f" and {format_count(status.machine_answer_count, 'machine answer')}"
    return counts


def _iter_status_rows(status: Status) -> Iterator[tuple[str, str]]:
    yield "Session", status.id
    yield "Name", status.name
    yield "Started", _format_start_time(status)
    yield "State", ": ".join(filter(None, [status.state, status.error or status.stage]))
    for table in status.tables:
        yield f"Table {table.name}", format_count(table.record_count, "record")
    yield from (_format_field(field, status) for field in status.fields)
    reduction = f", reduction ratio {status.reduction_ratio:.3%}" if status.model_version else ""
    yield "Candidates", format_count(status.candidate_count, "pair") + reduction
    yield "Labels", _format_labels(status)
    if status.machine_answer_count:
        pairs = format_count(status.machine_answer_count, "pair")
        yield "Machine votes", f"{pairs}, which count as evidence and not as labels"
    if status.machine_answer_count or len(status.labelers) > 1:
        yield from map(_format_labeler, status.labelers[:MAX_LABELER_ROWS])
    if status.agreement:
        yield "Agreement", _format_agreement(status.agreement)
    serving = f", serving version {status.serving_version}" if status.serving_version else ""
    yield "Model", f"version {status.model_version}{serving}"
    for index, line in enumerate(status.learned):
        yield "" if index else "Learned", line
    if status.transformer:
        yield "Transformer", _format_transformer(status.transformer)
    if status.estimate:
        yield from iter_estimate_rows(status.estimate)


def _format_field(field: Field, status: Status) -> tuple[str, str]:
    table_names = [
        table.name for table, name in zip(status.tables, field.columns, strict=True) if name
    ]
    weight = f", weight {field.weight:.0%}" if field.weight else ""
    if len(table_names) == 1 < len(status.tables):
        return "No partner", f"{max(field.columns)} in {table_names[0]} ({field.kind}){weight}"
    names = field.columns if len(set(field.columns)) > 1 else field.columns[:1]
    basis = f", by {field.basis}" if field.basis not in ("", "name") else ""
    return "Compares", f"{' ~ '.join(n or '(none)' for n in names)} ({field.kind}{basis}){weight}"


def _format_labels(status: Status) -> str:
    matches = format_count(status.match_label_count, "match", "matches")
    return (
        f"{status.label_count:,} decided ({matches}), "
        f"{status.undecided_count:,} undecided, {status.conflict_count:,} in conflict"
    )


def _format_labeler(summary: LabelerSummary) -> tuple[str, str]:
    rates = f"{summary.sensitivity:.0%} of matches and {summary.specificity:.0%} of non-matches"
    return (
        "Machine" if summary.labeler_type == "machine" else "Labeler",
        f"{summary.labeler or '(unnamed)'}: {format_count(summary.vote_count, 'vote')}, "
        f"right on about {rates}",
    )


def _format_agreement(agreement: Agreement) -> str:
    kappa = "" if agreement.kappa is None else f" (kappa {agreement.kappa:.2f})"
    pairs = format_count(agreement.pair_count, "pair")
    return f"{agreement.agreed_count:,} of {pairs} with two labelers{kappa}"


def _format_transformer(status: TransformerStatus) -> str:
    progress = f"{status.stage} {status.done:,} of {status.total:,}" if status.total else ""
    parts = [status.state.replace("_", " "), status.error or progress or status.stage]
    in_use = f"; covers {format_count(status.label_count, 'label')}, with weight {status.weight:g}"
    return ": ".join(filter(None, parts)) + (in_use if status.label_count else "")


def _format_start_time(status: Status) -> str:
    return f"{status.create_time.astimezone():%Y-%m-%d %H:%M}"


def iter_estimate_rows(estimate: Estimate) -> Iterator[tuple[str, str]]:
    yield (
        "Precision",
        _format_interval(estimate.precision, estimate.precision_low, estimate.precision_high),
    )
    yield "Recall", _format_interval(estimate.recall, estimate.recall_low, estimate.recall_high)
    yield "F1", _format_interval(estimate.f1, estimate.f1_low, estimate.f1_high)
    yield (
        "Blocking recall",
        _format_interval(
            estimate.blocking_recall, estimate.blocking_recall_low, estimate.blocking_recall_high
        ),
    )
    yield "", "These are 90% intervals."
    yield from (("Caveat", caveat) for caveat in estimate.caveats)
    yield "Review band", format_count(estimate.review_count, "candidate pair")
    yield "More labels", _format_advice(estimate)


def print_estimate(estimate: Estimate | None) -> None:
    if estimate:
        f1 = _format_interval(estimate.f1, estimate.f1_low, estimate.f1_high)
        review_pairs = format_count(estimate.review_count, "candidate pair")
        print_message(f"Estimated F1 is {f1}, with {review_pairs} in the review band.")
        for caveat in estimate.caveats:
            print_message(caveat)
        print_message(f"More labels {_format_advice(estimate)}.")


def _format_interval(value: float, low: float, high: float) -> str:
    return f"about {value:.1%} ({low:.1%} to {high:.1%})"


def _format_advice(estimate: Estimate) -> str:
    outlook = "are likely to help" if estimate.more_labels_help else "are unlikely to help much"
    return f"{outlook}: 100 should add about {100 * estimate.expected_gain:.1f} points"
