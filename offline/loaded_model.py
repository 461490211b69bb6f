"""Loads a model file, and scores records as the server's Predict does."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import batched
from os import PathLike
from pathlib import Path

from battleship.clients.errors import InvalidInput
from battleship.clients.messages.encoding import iter_tuples
from battleship.clients.results import Prediction
from battleship.clients.tables.columns import Columns, flatten_record
from battleship.clients.tables.pair_files import PairFile, PairSource, is_pair_source
from battleship.clients.tables.typed_numbers import apply_decimal_comma
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import flatten_predictions
from battleship.column_names import MissingColumnsError, match_record_columns
from battleship.linkage.errors import DataError
from battleship.linkage.fields import Field, FieldKind, has_decimal_comma
from battleship.linkage.records import Table
from battleship.model.serialization.model_file import TableSchema
from battleship.model.serialization.portable import PortableModel

type FilePath = str | PathLike[str]
type Record = Mapping[str, object]
# The names of two of the model's tables. None means the first and the last.
type TableNames = Sequence[str] | None

PAIR_BATCH_SIZE = 20_000


def load_model(path: FilePath) -> LoadedModel:
    """Load the file that `Session.export_model` wrote to `path`."""
    try:
        return LoadedModel(PortableModel.load(Path(path).read_bytes()))
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    except DataError as error:
        raise InvalidInput(f"{path}: {error}") from None


class LoadedModel:
    """An exported model. It is immutable and thread-safe."""

    def __init__(self, portable: PortableModel) -> None:
        self.portable = portable
        self.version = portable.version

    def predict(
        self, pairs: Iterable[tuple[Record, Record]] | PairSource, *, tables: TableNames = None
    ) -> ResultList[Prediction]:
        """Return a prediction with the pair score for each pair of dicts, in order.

        A file or a frame has columns such as `left_name` and `right_name`.
        """
        rows = PairFile(pairs, None).read_sides(inline=True) if is_pair_source(pairs) else pairs
        record_pairs, decision = (
            list(iter_tuples(rows, "left", "right")),
            self.portable.options.decision,
        )
        if not all(hasattr(side, "items") for pair in record_pairs for side in pair):
            raise InvalidInput(
                "Each side of pairs must be a dict of values: a model file has no records."
            )
        schemas = [self.portable.tables[index] for index in self.get_table_indices(tables)]
        scores: list[float] = []
        for batch in batched(record_pairs, PAIR_BATCH_SIZE, strict=False):
            sides = zip(*batch, strict=True)
            left, right = map(_convert_to_columns, sides, schemas)
            scores += self.score_columns(left, right, tables)
        predictions = (
            Prediction(
                probability,
                probability >= decision.threshold,
                "pair_score",
                decision.get_band(probability).value,
                self.version,
            )
            for probability in scores
        )
        return ResultList(predictions, partial(flatten_predictions, False))

    def score_columns(
        self, left: Columns, right: Columns, tables: TableNames = None
    ) -> list[float]:
        """Return the pair score of each row of `left` and `right`, keyed by the model's columns."""
        indices = self.get_table_indices(tables)
        first, second = map(
            self.build_table, map(self.format_numbers, (left, right), indices), indices
        )
        try:
            return list(self.portable.scorer.score_records(first, second, indices).tolist())
        except DataError as error:
            raise InvalidInput(str(error)) from None

    def get_table_indices(self, tables: TableNames) -> tuple[int, int]:
        names = [table.name for table in self.portable.tables]
        if tables is None:
            return 0, len(names) - 1
        if len(tables) != 2 or not set(tables) <= set(names):
            raise InvalidInput(
                f"tables must name two of the model's tables {names}, got {tables!r:.200}."
            )
        return names.index(tables[0]), names.index(tables[1])

    def format_numbers(self, columns: Columns, index: int) -> Columns:
        """Write typed numbers with a comma where the model's table `index` has decimal commas."""
        comma_columns = {
            field.columns[index] for field in self._get_fields() if has_decimal_comma(field, index)
        }
        return {
            name: list(map(apply_decimal_comma, values)) if name in comma_columns else values
            for name, values in columns.items()
        }

    def build_table(self, columns: Mapping[str, Sequence[str]], index: int) -> Table:
        """Return `columns` in the schema of the model's table `index`. Missing ones are blank."""
        blank = [""] * len(next(iter(columns.values())))
        return Table(
            {name: columns.get(name, blank) for name in self.portable.tables[index].compared}
        )

    def get_required_columns(self, table: int) -> list[str]:
        """Return the columns that the model reads: no row numbers, and no identifier without a
        veto.
        """
        required = set()
        for field in self._get_fields():
            if field.kind is not FieldKind.ROW_NUMBER:
                required.add(field.columns[table])
            if field.extractor:
                required.add(field.extractor.sources[table])
        return [name for name in self.portable.tables[table].compared if name in required]

    def _get_fields(self) -> list[Field]:
        """Return the fields that the matcher or a veto reads."""
        corpora = self.portable.scorer.corpus, self.portable.scorer.vetoes.corpus
        return [field for corpus in corpora if corpus is not None for field in corpus.fields]


def _convert_to_columns(records: Sequence[Record], table: TableSchema) -> Columns:
    """Match each record's keys separately, so that its score does not depend on the others."""
    match_header = cache(partial(_match_compared_columns, table))
    rows = (dict(flatten_record(record)) for record in records)
    values = ([row[name] if name else "" for name in match_header(tuple(row))] for row in rows)
    return dict(zip(table.compared, map(list, zip(*values, strict=True)), strict=True))


def _match_compared_columns(table: TableSchema, header: Sequence[str]) -> list[str | None]:
    try:
        return match_record_columns(
            header,
            table_name=table.name,
            compared_names=table.compared,
            other_names=table.other_columns,
            id_column=table.id_column,
        )
    except MissingColumnsError as error:
        raise InvalidInput(str(error)) from None
