"""Links Parquet data sets in stages, in which no task holds more than a part of the records."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from battleship.clients.errors import InvalidInput
from battleship.clients.messages.upload import IdColumns, expand_id_columns
from battleship.clients.results import ProgressCallback
from battleship.column_names import find_column
from battleship.offline.data_sets import DataSet
from battleship.offline.linking import candidate_scoring, clustering, routing
from battleship.offline.linking.job import Input, InputSplit, LinkJob
from battleship.offline.loaded_model import FilePath, LoadedModel, load_model
from battleship.offline.options import (
    DEFAULT_PART_SIZE,
    get_decision_options,
    require_model_columns,
    validate_part_size,
)
from battleship.offline.runner import StageRunner, open_runner
from battleship.offline.staging import stage_output


@dataclass(frozen=True)
class Linked:
    record_count: int
    candidate_count: int
    match_count: int
    cluster_count: int  # with at least two records


def link(
    model: FilePath,
    *data: FilePath,
    output: FilePath,
    id_column: IdColumns = None,
    threshold: float | None = None,
    part_size: int = DEFAULT_PART_SIZE,
    ray_address: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> Linked:
    """Link one data set per table of the model, and write to the new directory `output`.

    The results depend on `part_size`, but not on where the tasks run.
    """
    validate_part_size(part_size)
    loaded = load_model(model)
    _validate_blockers(loaded)
    inputs, decision = (
        _open_inputs(loaded, data, id_column),
        get_decision_options(loaded, threshold),
    )
    splits = [
        InputSplit(index, rows)
        for index, source in enumerate(inputs)
        for rows in source.data.split_rows(part_size)
    ]
    record_count = sum(len(source.data) for source in inputs)
    partition_count = routing.count_partitions(loaded.portable, record_count, part_size)
    with (
        stage_output(Path(output), Path(model), [source.data for source in inputs]) as staging,
        open_runner(ray_address, on_progress) as run_stage,
    ):
        return _run_stages(
            run_stage, LinkJob(staging, inputs, splits, part_size, partition_count, decision)
        )


def _run_stages(run_stage: StageRunner, job: LinkJob) -> Linked:
    split_count = len(job.splits)
    run_stage("reading", routing.find_keys, job, split_count)
    run_stage("counting words", routing.count_keys, job, split_count)
    run_stage("selecting words", routing.select_keys, job, split_count)
    if routing.prunes_routes(job):
        run_stage("finding neighbours", routing.find_neighbours, job, split_count)
        job.get_split_shuffle("postings").discard()
        run_stage("selecting neighbours", routing.select_neighbours, job, split_count)
        job.get_split_shuffle("neighbours").discard()
    run_stage("routing", routing.route_records, job, split_count)
    run_stage("blocking and scoring", candidate_scoring.block_and_score, job, job.partition_count)
    job.get_shuffle_to_partitions("partitions").discard()
    candidate_count = sum(
        run_stage(
            "finding competing pairs", candidate_scoring.join_first_competitors, job, split_count
        )
    )
    job.get_shuffle_from_partitions("scored").discard()
    run_stage("weighing context", candidate_scoring.apply_context, job, split_count)
    job.get_split_shuffle("first_side_joined").discard()
    run_stage("connecting", clustering.compute_components, job, 1)
    run_stage("grouping", clustering.group_components, job, split_count)
    match_count, cluster_count = map(
        sum, zip(*run_stage("clustering", clustering.resolve_group, job, split_count), strict=True)
    )
    return Linked(job.record_count, candidate_count, match_count, cluster_count)


def _open_inputs(
    model: LoadedModel, paths: Sequence[FilePath], id_column: IdColumns
) -> list[Input]:
    tables = model.portable.tables
    if len(paths) != len(tables):
        raise InvalidInput(
            "The model takes a data set for each of its tables "
            f"{[table.name for table in tables]}, and got {len(paths)}."
        )
    id_columns = expand_id_columns(id_column, len(paths))
    return [
        _build_input(model, index, DataSet.open(path), id_columns[index])
        for index, path in enumerate(paths)
    ]


def _build_input(model: LoadedModel, table: int, data: DataSet, id_column: str) -> Input:
    name = id_column or model.portable.tables[table].id_column or find_column(data.header, "id")
    if name:
        data.require_columns([name], "which would have the ids. Name another id column")
    return Input(data, name, require_model_columns(data, model, table))


def _validate_blockers(model: LoadedModel) -> None:
    for blocker in model.portable.options.blocking.blockers:
        if blocker.encoder:
            raise InvalidInput(
                f"The model blocks by the encoder {blocker.encoder!r}, which a file cannot "
                "contain. It can score pairs, but to link, use a model with other blockers."
            )
