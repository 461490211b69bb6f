"""The corpus: records prepared for comparison. Each value is normalized and tokenized once."""

import re
import zlib
from collections.abc import Callable, Sequence
from itertools import chain, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from battleship.linkage.arrays import factorize_rows
from battleship.linkage.caching import cached_property
from battleship.linkage.fields import Field, FieldKind, get_field_index
from battleship.linkage.kernels import RaggedArray
from battleship.linkage.options.comparison import Comparison
from battleship.linkage.parallel import map_in_threads, map_slices
from battleship.linkage.records import Table
from battleship.linkage.stored_names import (
    SHAREABLE_WORDS,
    TokenizerName,
    format_ngram_tokenizer_name,
)
from battleship.linkage.text.given_names import get_given_name_ids
from battleship.linkage.text.text_column import TextColumn
from battleship.linkage.text.token_sets import (
    TokenSets,
    build_corpus_token_sets,
    compute_idf,
    find_rarest_codes,
    weight_shareable_words,
)
from battleship.linkage.text.tokenizers import (
    RUN_TOKENIZER,
    TRIGRAM_TOKENIZER,
    WORD_TOKENIZER,
    NgramTokenizer,
    Tokenizer,
    encode_without_separators,
    factorize_sorted,
    narrow_to_bytes,
)
from battleship.linkage.text.versions import PreparationVersion

# Takes an encoder's name and texts, and returns a vector per text.
type TextEncoder = Callable[[str, Sequence[str]], NDArray[np.floating]]

TOKENIZERS: dict[str, Tokenizer] = {
    TokenizerName.WORD: WORD_TOKENIZER,
    TokenizerName.RUN: RUN_TOKENIZER,
    TokenizerName.TRIGRAM: TRIGRAM_TOKENIZER,
}
DEFAULT_NGRAMS = {0: TokenizerName.WORD, 3: TokenizerName.TRIGRAM}
BLANK = 0
# Fields of these kinds are compared only by their dedicated measures.
NON_TEXT_KINDS = (FieldKind.LOCATION, FieldKind.VECTOR)
# Edit distance is quadratic in the length, and uninformative for long texts.
MAX_PREFIX_LENGTH = 128
# Agreement on a value with a lower idf, such as a table's only country, has a weight below 1.
FULL_AGREEMENT_IDF = 0.3

_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)", re.ASCII)
_NUMBER = re.compile(r"-?\d{1,30}(\.\d+)?")


class Corpus:
    """The normalized texts of all records, and their token sets.

    A text id indexes `texts`, which holds the distinct `values`, starting with BLANK, and then the
    distinct whole records. `cells[position, field]` and `record_text_ids[position]` are text ids.
    """

    def __init__(
        self,
        fields: Sequence[Field],
        tables: Sequence[tuple[int, Table]],
        reference: Corpus | None = None,
        *,
        comparisons: Sequence[Comparison] = (),
        encode: TextEncoder | None = None,
    ) -> None:
        """Each of `tables` comes with its table index in `fields`.

        `comparisons` are added to the default features. If `reference` is given, its comparisons,
        encoder and token statistics are used instead.
        """
        self.fields, self._tables = fields, tables
        self.comparisons: Sequence[Comparison] = reference.comparisons if reference else comparisons
        self.encode: TextEncoder | None = reference.encode if reference else encode
        self.vectors: dict[tuple[str, str], NDArray[np.float32]] = {}
        self._raw_values: dict[str, NDArray[np.object_]] = {}
        self._reference = reference
        self.table_of = np.repeat(
            [index for index, _ in tables], [len(table) for _, table in tables]
        )
        values, self.cells = _factorize_values(fields, tables)
        is_content = np.array([field.kind is not FieldKind.ROW_NUMBER for field in fields])
        self.filled_share = (self.cells[:, is_content] != BLANK).mean(axis=1)
        records, record_of = factorize_rows(self.cells)
        self.record_text_ids = record_of + len(values)
        self.numbers = np.array(
            [float(value) if _NUMBER.fullmatch(value) else np.nan for value in values]
        )
        common_values = (
            reference.common_values if reference else _compute_common_value_weights(values, records)
        )
        self.common_values: dict[str, float] = common_values
        # Per value, the weight from 0 to 1 of two records agreeing on it.
        self.agreement_weights = np.array(
            [common_values.get(value, 1) for value in values], dtype=np.float32
        )
        self.values = np.array(values, dtype=object)
        self.value_prefixes = np.array(
            [value[:MAX_PREFIX_LENGTH] for value in values], dtype=object
        )
        self._record_value_ids = np.ascontiguousarray(self._blank_amounts(records))

        def tokenize(name: str) -> TokenSets:
            reference_sets = reference.tokens[name] if reference else None
            return build_corpus_token_sets(
                values,
                self._record_value_ids,
                TOKENIZERS[name],
                reference_sets,
                keep_sequences=name == TokenizerName.WORD,
            )

        token_sets = map_in_threads(tokenize, list(TOKENIZERS), len(values))
        self.tokens = dict(zip(TOKENIZERS, token_sets, strict=True))
        if self.version.aligns_words:
            self.tokens[SHAREABLE_WORDS] = weight_shareable_words(
                self.tokens[TokenizerName.WORD],
                [
                    self.record_text_ids[self.table_of == index]
                    for index in np.unique(self.table_of)
                ],
                reference.tokens[SHAREABLE_WORDS] if reference else None,
            )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def reference_corpus(self) -> Corpus:
        """The corpus that supplies the token statistics."""
        return self._reference or self

    @property
    def version(self) -> PreparationVersion:
        return self.fields[0].version

    def get_field_index(self, column: str) -> int:
        return get_field_index(self.fields, column)

    def get_text_ids(self, column: str) -> NDArray[np.int64]:
        """Return each record's text id in `column`, or its whole text's id if `column` is empty."""
        return self.cells[:, self.get_field_index(column)] if column else self.record_text_ids

    def get_raw_values(self, column: str) -> NDArray[np.object_]:
        """Return each record's value in `column` before normalization, with placeholders blank."""
        if column not in self._raw_values:
            field = self.fields[self.get_field_index(column)]
            self._raw_values[column] = np.array(self._read_raw_values(field), dtype=object)
        return self._raw_values[column]

    def get_token_sets(self, size: int, column: str) -> TokenSets:
        """Return the texts as n-grams of length `size`, or as words if `size` is 0.

        For a size that is not in DEFAULT_NGRAMS, only the values of `column` are tokenized.
        """
        name = DEFAULT_NGRAMS.get(size, format_ngram_tokenizer_name(size, column))
        if name not in self.tokens:
            reference = (
                None
                if self.reference_corpus is self
                else self.reference_corpus.get_token_sets(size, column)
            )
            text_ids = np.arange(len(self.values))
            if column:
                text_ids[~np.isin(text_ids, self.get_text_ids(column))] = BLANK
            values = self.values[text_ids].tolist()
            self.tokens[name] = build_corpus_token_sets(
                values, self._record_value_ids, NgramTokenizer(size), reference
            )
        return self.tokens[name]

    def fill_caches(self) -> None:
        """Compute the cached properties that every training needs."""
        words = self.tokens[TokenizerName.WORD]
        _ = self.fingerprints, self.compact_texts, self.code_token_ids
        _ = words.word_classes, words.prefix_code_points

    @cached_property
    def texts(self) -> NDArray[np.object_]:
        """By text id. The default matcher needs only `values`, which take half of the memory."""
        parts = self._map_record_texts(lambda texts: texts.to_numpy(zero_copy_only=False))
        return np.concatenate([self.values, *parts])

    @cached_property
    def fingerprints(self) -> NDArray[np.uint64]:
        """The CRC-32 of each record's text."""

        def compute_checksums(texts: pa.Array) -> NDArray[np.uint64]:
            encoded = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
            return np.fromiter(map(zlib.crc32, encoded), np.uint64, len(texts))

        checksums = np.concatenate(self._map_record_texts(compute_checksums))
        return checksums[self.record_text_ids - len(self.values)]

    @cached_property
    def compact_texts(self) -> RaggedArray[np.uint8]:
        """Each record's whole text, without spaces or punctuation."""
        values = narrow_to_bytes(*encode_without_separators(self.values.tolist()))
        value_ids = self._record_value_ids[self.record_text_ids - len(self.values)]
        return values.concatenate_groups(value_ids)

    @cached_property
    def code_token_ids(self) -> NDArray[np.int32]:
        """The ids of each record's rarest words that look like model numbers."""
        return find_rarest_codes(self.tokens[TokenizerName.WORD], self.record_text_ids)

    @cached_property
    def text_lengths(self) -> NDArray[np.int32]:
        lengths = np.fromiter(map(len, self.values), np.int32, len(self.values))
        spaced_lengths = (lengths + (lengths > 0))[self._record_value_ids].sum(axis=1)
        return np.concatenate([lengths, (spaced_lengths - 1).clip(min=0)], dtype=np.int32)

    @cached_property
    def date_numbers(self) -> NDArray[np.int32]:
        """Per value: YYYYMMDD if it is a date of a date field, and else 0."""
        numbers = np.zeros(len(self.numbers), np.int32)
        ids = self._get_value_ids(lambda field: field.kind is FieldKind.DATE)
        matches = map(_DATE.match, self.values[ids])
        numbers[ids] = [int("".join(match.groups())) if match else 0 for match in matches]
        return numbers

    @cached_property
    def given_name_ids(self) -> NDArray[np.int16]:
        """Per value of a field that starts with a given name: the id of its first word."""
        name_ids = np.zeros(len(self.numbers), np.int16)
        ids = self._get_value_ids(lambda field: field.traits.starts_with_given_name)
        name_ids[ids] = get_given_name_ids([text.partition(" ")[0] for text in self.values[ids]])
        return name_ids

    @cached_property
    def is_target_script(self) -> dict[int, NDArray[np.bool_]]:
        """For each field with a transliteration: whether a record is in its target script."""
        return {
            index: model.is_target(self._read_raw_values(field))
            for index, field in enumerate(self.fields)
            if (model := field.traits.transliteration)
        }

    def _map_record_texts[Result](self, function: Callable[[pa.Array], Result]) -> list[Result]:
        """Return `function` of consecutive slices of the distinct records' texts."""
        values, space = (pa.array(texts, pa.large_string()) for texts in (self.values, [" "]))

        def map_slice(rows: slice) -> Result:
            ids = self._record_value_ids[rows]
            starts = np.cumulative_sum((ids != BLANK).sum(axis=1), include_initial=True)
            lists = pa.LargeListArray.from_arrays(starts, values.take(ids[ids != BLANK]))
            return function(pc.binary_join(lists, space[0]))

        return map_slices(map_slice, len(self._record_value_ids))

    def _read_raw_values(self, field: Field) -> list[str]:
        parts = (field.get_raw_values(table, index) for index, table in self._tables)
        return list(chain.from_iterable(parts))

    def _get_value_ids(self, is_selected: Callable[[Field], bool]) -> NDArray[np.intp]:
        """Return the distinct text ids in the selected fields."""
        cells = self.cells[:, list(map(is_selected, self.fields))]
        return np.flatnonzero(np.bincount(cells.ravel()))

    def _blank_amounts(self, records: NDArray[np.int64]) -> NDArray[np.int64]:
        """Blank prices, coordinates and vectors, whose digits would look like model numbers."""
        is_numeric = np.array([field.kind is FieldKind.NUMBER for field in self.fields])
        is_amount = is_numeric & (self.numbers[records] % 1 > 0)
        is_amount |= np.array([field.kind in NON_TEXT_KINDS for field in self.fields])
        has_other_values = ((records != BLANK) & ~is_amount).any(axis=1, keepdims=True)
        return np.where(is_amount & has_other_values, BLANK, records)


def _factorize_values(
    fields: Sequence[Field], tables: Sequence[tuple[int, Table]]
) -> tuple[list[str], NDArray[np.int64]]:
    """Return the sorted distinct normalized values, and the text id of each record and field."""
    normalized, value_indices = [""], []
    for field, (index, table) in product(fields, tables):
        raw_values = TextColumn.from_texts(field.get_raw_values(table, index))
        column = field.parsers[index].normalize_column(raw_values)
        value_indices.append(len(normalized) + column.ids)
        normalized += column.dictionary
    values, text_ids = factorize_sorted(pa.array(normalized, pa.large_string()))
    cells = text_ids[np.concatenate(value_indices)].reshape(len(fields), -1)
    return values.to_pylist(), cells.astype(np.int64).T


def _compute_common_value_weights(
    values: Sequence[str], records: NDArray[np.int64]
) -> dict[str, float]:
    """Return the agreement weight of each value whose weight is below 1."""
    counts = np.bincount(records.ravel(), minlength=len(values))
    weights = compute_idf(counts, len(records)) / FULL_AGREEMENT_IDF
    return {values[text_id]: weights[text_id] for text_id in np.flatnonzero(weights < 1).tolist()}
