"""Operations that find the best matches of new records among the stored ones."""

from collections.abc import Mapping, Sequence
from os import PathLike

from battleship.clients.messages import decoding
from battleship.clients.messages.chunking import split_into_chunks
from battleship.clients.messages.decoding import RecordDecoder
from battleship.clients.messages.encoding import encode_model_version, validate_uint32
from battleship.clients.messages.scoring import SideEncoder
from battleship.clients.messages.settings import encode_decision
from battleship.clients.messages.upload import TableSource, load_table
from battleship.clients.operations.base import SessionHandle
from battleship.clients.results import Hit, Prediction, Record
from battleship.clients.tables.columns import split_into_rows
from battleship.clients.tables.frames import is_frame
from battleship.clients.tables.typed_numbers import NumberFormatter
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import RecordLayout
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import records_pb2
from battleship.v1.lookup_pb2 import LookUpRequest

# The values of one request's hits must fit one message.
_MAX_HITS_PER_REQUEST = 100


class LookupOperations(SessionHandle):
    @operation
    def look_up(
        self,
        record: Mapping[str, object],
        limit: int = 5,
        *,
        table: str | None = None,
        among: Sequence[str] = (),
        values: bool = True,
        model_version: int | None = None,
        threshold: float | None = None,
        wait: bool = True,
    ) -> Steps[ResultList[Hit]]:
        """Return the best matches of `record` in the tables `among` (default: all), best first.

        `table` names the table whose columns `record` has, if the columns are ambiguous.
        """
        [hits] = yield from LookupOperations.look_up_many(
            self,
            [record],
            limit,
            table=table,
            among=among,
            values=values,
            model_version=model_version,
            threshold=threshold,
            wait=wait,
        )
        return hits

    @operation
    def look_up_many(
        self,
        records: TableSource,
        limit: int = 5,
        *,
        table: str | None = None,
        among: Sequence[str] = (),
        values: bool = True,
        model_version: int | None = None,
        threshold: float | None = None,
        wait: bool = True,
    ) -> Steps[ResultList[ResultList[Hit]]]:
        """Return the result of `look_up` for each record, in order."""
        is_table = isinstance(records, str | PathLike | Mapping) or is_frame(records)
        query_records = split_into_rows(load_table(records, None)) if is_table else list(records)  # type: ignore[arg-type]
        decoder, layout = (
            RecordDecoder(self.tables, values=values),
            RecordLayout(self.tables, values),
        )

        def encode_records(numbers: NumberFormatter) -> list[records_pb2.Record]:
            sides = SideEncoder(self.tables, numbers)
            return [sides.encode_new_record(record, table) for record in query_records]

        messages = yield from self._encode_values(encode_records)
        max_record_count = max(_MAX_HITS_PER_REQUEST // max(limit, 1), 1)
        hit_lists = ResultList[ResultList[Hit]]((), layout.flatten_hit_lists)
        for part in split_into_chunks(
            (message.ByteSize() for message in messages), "Record", max_record_count
        ):
            request = LookUpRequest(
                session_id=self.id,
                records=messages[part],
                limit=validate_uint32(limit, "limit"),
                tables=[among] if isinstance(among, str) else among,
                include_values=values,
                allow_stale=not wait,
                model_version=encode_model_version(model_version),
                decision=encode_decision(threshold, None),
            )
            response = yield from self._connection.call(self._connection.stub.LookUp, request)
            hit_lists += (
                ResultList(
                    (
                        _build_hit(
                            Record(
                                hit.record.table, hit.record.id, decoder.decode_values(hit.record)
                            ),
                            decoding.decode_prediction(hit.prediction, response.model_version),
                        )
                        for hit in result.hits
                    ),
                    layout.flatten_hits,
                )
                for result in response.results
            )
        return hit_lists


def _build_hit(record: Record, prediction: Prediction) -> Hit:
    fields = prediction.probability, prediction.is_match, prediction.band, prediction.model_version
    return Hit(record.table, record.id, record.values, *fields)
