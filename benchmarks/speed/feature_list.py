"""The features that no other row times, in the order in which they run on one session."""

from collections.abc import Callable
from typing import NamedTuple

from battleship.benchmarks.speed.feature_fixture import (
    SMALL_BATCH_SIZE,
    TEMPORARY_SESSION,
    FeatureFixture,
)
from battleship.offline import load_model
from battleship.v1 import selection_service_pb2 as api


class Feature(NamedTuple):
    name: str
    call: Callable[[FeatureFixture], object]
    # The arguments of `battleship`. $ is the session id, and files are in the fixture's directory.
    command: str = ""
    # Runs untimed before the call, and again before the command.
    prepare: Callable[[FeatureFixture], object] = lambda _: None


def _build_start_feature(file: str) -> Feature:
    return Feature(
        f"Start from {file.partition('.')[2]}",
        lambda fixture: fixture.client.start_session(
            fixture.directory / file, name=TEMPORARY_SESSION
        ),
        f"start {file} --name {TEMPORARY_SESSION}",
        FeatureFixture.delete_temporary_sessions,
    )


def _build_message_feature(name: str, method: str, request: type) -> Feature:
    """Return the export in the form that a generated client gets unless it requests lists."""

    def call(fixture: FeatureFixture) -> None:
        connection = fixture.session._connection
        message = request(session_id=fixture.session.id, include_values=True)
        connection.driver.run(connection.collect(getattr(connection.stub, method), message))

    return Feature(f"{name} with values, a message for each", call)


def _import_archive(fixture: FeatureFixture) -> object:
    return fixture.client.import_archive(fixture.directory / "archive.gz", name=TEMPORARY_SESSION)


def _start_small_session(fixture: FeatureFixture) -> None:
    fixture.delete_temporary_sessions()
    fixture.client.start_session(fixture.directory / "new.csv", name=TEMPORARY_SESSION)


def _remove_records(fixture: FeatureFixture) -> object:
    return fixture.session.remove_records(
        [record["id"] for record in fixture.read_records("old.csv")]
    )


def _look_up_records(fixture: FeatureFixture) -> object:
    return fixture.session.look_up_many(fixture.read_records("new.csv"))


FEATURES = [
    Feature(
        "Status with the estimate",
        lambda fixture: fixture.session.status(),
        "status $",
        FeatureFixture.retrain,
    ),
    Feature("Certify", lambda fixture: fixture.session.certify_precision(0.5), "certify $ 0.5"),
    Feature(
        "A review batch",
        lambda fixture: fixture.session.next_batch(review=True),
        "",
        FeatureFixture.retrain,
    ),
    Feature(
        "An audit batch",
        lambda fixture: fixture.session.next_batch(audit=True),
        "",
        FeatureFixture.retrain,
    ),
    Feature(
        "Suspect labels",
        lambda fixture: fixture.session.suspect_labels(),
        "export $ suspects",
        FeatureFixture.retrain,
    ),
    Feature(
        "Clusters of a new model",
        lambda fixture: fixture.session.clusters(),
        "export $ clusters",
        FeatureFixture.retrain,
    ),
    Feature("Clusters", lambda fixture: fixture.session.clusters(), "export $ clusters"),
    Feature(
        "Clusters with values",
        lambda fixture: fixture.session.clusters(values=True),
        "export $ clusters --values",
    ),
    _build_message_feature("Clusters", "ExportClusters", api.ExportClustersRequest),
    Feature("Matches", lambda fixture: fixture.session.matches(), "export $"),
    Feature(
        "Matches with values",
        lambda fixture: fixture.session.matches(values=True),
        "export $ --values",
    ),
    _build_message_feature("Matches", "ExportMatches", api.ExportMatchesRequest),
    Feature("Unmatched records", lambda fixture: fixture.session.unmatched(), "export $ unmatched"),
    Feature("Master ids", lambda fixture: fixture.session.master_ids(), "export $ master-ids"),
    Feature("Entity ids", lambda fixture: fixture.session.get_entity_ids(), "export $ entities"),
    Feature("Merged records", lambda fixture: fixture.session.merged_records(), "export $ merged"),
    Feature(
        "Predict by id",
        lambda fixture: fixture.session.predict(fixture.pairs),
        "predict $ pairs.csv",
    ),
    Feature(
        f"Explain {SMALL_BATCH_SIZE} pairs",
        lambda fixture: fixture.session.predict(fixture.pairs[:SMALL_BATCH_SIZE], explain=True),
        "predict $ few.csv --explain",
    ),
    Feature(
        "Evaluate",
        lambda fixture: fixture.session.evaluate(fixture.directory / "entities.csv"),
        "evaluate $ entities.csv",
    ),
    Feature("Sample", lambda fixture: fixture.session.sample(), "sample $"),
    Feature(
        "Report",
        lambda fixture: fixture.session.report(),
        "report $ -o report.html",
        FeatureFixture.retrain,
    ),
    Feature(
        "The first look-up",
        lambda fixture: fixture.session.look_up(fixture.read_records("new.csv")[0]),
    ),
    Feature(f"Look up {SMALL_BATCH_SIZE} records", _look_up_records, "look-up $ new.csv"),
    Feature(
        "Export the model",
        lambda fixture: fixture.session.export_model(fixture.directory / "people.model"),
        "export-model $ -o people.model",
        FeatureFixture.retrain,
    ),
    Feature("Load the model", lambda fixture: load_model(fixture.directory / "people.model")),
    Feature(
        "Pin the model",
        lambda fixture: fixture.session.pin_model(),
        "pin $",
        FeatureFixture.retrain,
    ),
    Feature(
        "Import labels",
        lambda fixture: fixture.session.submit_labels(fixture.answers),
        "import-labels $ labels.csv",
    ),
    Feature(
        "Export labels",
        lambda fixture: fixture.session.labels(values=True),
        "export $ labels --values",
    ),
    Feature("Status after the import", lambda fixture: fixture.session.status()),
    Feature(
        "Export an archive",
        lambda fixture: fixture.session.export_archive(fixture.directory / "archive.gz"),
        "export-session $ -o archive.gz",
    ),
    Feature(
        "Import an archive",
        _import_archive,
        f"import-session archive.gz --name {TEMPORARY_SESSION}",
        FeatureFixture.delete_temporary_sessions,
    ),
    *map(_build_start_feature, ["records.csv", "records.parquet", "records.xlsx"]),
    Feature(
        "Delete a small session beside it",
        FeatureFixture.delete_temporary_sessions,
        f"delete {TEMPORARY_SESSION}",
        _start_small_session,
    ),
    Feature(
        f"Add {SMALL_BATCH_SIZE} records",
        lambda fixture: fixture.session.add_records(fixture.directory / "new.csv"),
        "add-records $ new.csv",
        FeatureFixture.write_change_files,
    ),
    Feature(
        f"Update {SMALL_BATCH_SIZE} records",
        lambda fixture: fixture.session.update_records(fixture.directory / "old.csv"),
        "update-records $ old.csv",
        FeatureFixture.write_change_files,
    ),
    Feature(
        f"Remove {SMALL_BATCH_SIZE} records",
        _remove_records,
        "remove-records $ --file old.csv",
        FeatureFixture.write_change_files,
    ),
]
