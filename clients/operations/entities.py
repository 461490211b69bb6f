"""Operations on persistent entity ids."""

from numbers import Integral

from battleship.clients.entity_results import EntityChange, SeedSummary
from battleship.clients.messages import entities
from battleship.clients.messages.encoding import validate_uint32
from battleship.clients.messages.result_lists import pause_garbage_collection
from battleship.clients.messages.settings import Decision, encode_decision
from battleship.clients.messages.upload import TableSource
from battleship.clients.operations.base import SessionHandle
from battleship.clients.tables.naming import Entities
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.entities import EntityIds
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import entities_pb2 as messages


class EntityOperations(SessionHandle):
    @operation
    def get_entity_ids(self, *, commit: bool = True) -> Steps[EntityIds]:
        """Commit the current clusters, and map each (table, id) to its persistent entity id.

        With `commit=False`, return the ids of the last commit.
        """
        if commit:
            yield from EntityOperations.commit_entity_ids(self)
        request = messages.ExportEntitiesRequest(session_id=self.id)
        pages = yield from self._connection.collect(self._connection.stub.ExportEntities, request)
        with pause_garbage_collection():
            return entities.decode_entity_ids(pages, self.tables)

    @operation
    def get_entity_changes(
        self, since: int | EntityIds | TableSource = 0, *, commit: bool = True
    ) -> Steps[ResultList[EntityChange]]:
        """Commit the current clusters, and return the changes after `since`.

        `since` is an entity version, or this session's earlier entity ids: as `get_entity_ids`
        returned them, or as a file or table.
        """
        version, earlier_ids = (
            (int(since), None)
            if isinstance(since, Integral | int)
            else entities.read_entity_export(since)
        )
        request = messages.ExportEntityChangesRequest(
            session_id=self.id, since_version=validate_uint32(version, "since")
        )
        if commit:
            yield from EntityOperations.commit_entity_ids(self)
        # Read before the changes, which then cover them even if another commit intervenes.
        current_ids = earlier_ids and (
            yield from EntityOperations.get_entity_ids(self, commit=False)
        )
        export = self._connection.stub.ExportEntityChanges
        pages = yield from self._connection.collect(export, request)
        with pause_garbage_collection():
            changes = entities.decode_entity_changes(pages)
        if earlier_ids:
            entities.check_changes_apply(earlier_ids, changes, current_ids or {})
        return changes

    @operation
    def commit_entity_ids(
        self, *, threshold: float | None = None, decision: Decision = None
    ) -> Steps[int]:
        """Commit the current clusters, and return the entity version.

        `threshold` and `decision` apply to later commits too. `decision={}` resets them.
        """
        request = messages.CommitEntitiesRequest(session_id=self.id)
        if threshold is not None or decision is not None:
            request.decision.CopyFrom(encode_decision(threshold, decision))
        response = yield from self._connection.call(self._connection.stub.CommitEntities, request)
        return response.entity_version

    @operation
    def seed_entity_ids(
        self, seeds: Entities | TableSource, *, encoding: str | None = None
    ) -> Steps[SeedSummary]:
        """Continue from existing ids, before the first commit.

        `seeds` is {(table, id): entity id}, or a table with the columns table, id and entity_id.
        """
        entity_lists = entities.encode_seeds(seeds, self.tables, encoding)
        requests = [
            messages.SeedEntitiesRequest(session_id=self.id),
            *(messages.SeedEntitiesRequest(entities=[entity_list]) for entity_list in entity_lists),
            messages.SeedEntitiesRequest(last=True),
        ]
        method = self._connection.stub.SeedEntities
        response = yield from self._connection.upload(method, lambda: iter(requests))
        return SeedSummary(
            response.entity_count, response.record_count, response.unknown_record_count
        )
