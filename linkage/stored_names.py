"""Names that are part of stored formats. The identifiers may change, but never the values.

Model files key token statistics by tokenizer name, weights by measure name, and refer to parsers by
name. The prior of the default matcher assigns its weights by measure name too.
"""

from enum import StrEnum


class TokenizerName(StrEnum):
    WORD = "word"
    RUN = "run"
    TRIGRAM = "trigram"


# The words, weighted by how likely a matching record is to have them too.
SHAREABLE_WORDS = "shareable word"


class ParserName(StrEnum):
    """The parsers that type inference selects."""

    TEXT = "text"
    CANONICAL_TEXT = "canonical text"
    QUANTITY_TEXT = "canonical text with quantities"
    IGNORED = "ignored"
    VECTOR = "vector"
    DATE_DAY_FIRST = "date, day first"
    DATE_MONTH_FIRST = "date, month first"
    NUMBER_DECIMAL_POINT = "number, decimal point"
    NUMBER_DECIMAL_COMMA = "number, decimal comma"


class OverlapMeasure(StrEnum):
    """The measures that are computed for each tokenizer, in the column order of their kernel."""

    COSINE = "cosine"
    MIN_COVERAGE = "lesser coverage"
    MAX_COVERAGE = "greater coverage"
    RAREST_SHARED = "rarest shared"
    MIN_RAREST_UNSHARED = "lesser rarest unshared"
    MAX_RAREST_UNSHARED = "greater rarest unshared"
    DIGITS_COVERAGE = "digits coverage"
    DIGITS_CONFLICT = "digits conflict"

    def format_name(self, tokenizer: str) -> str:
        """Return the feature name of this measure over the tokens of `tokenizer`."""
        return f"{tokenizer} {self}"


class FuzzyMeasure(StrEnum):
    MIN_COVERAGE = "lesser near coverage"
    MAX_COVERAGE = "greater near coverage"
    MIN_UNCOVERED = "lesser unexplained"
    MAX_UNCOVERED = "greater unexplained"
    CONFLICT = "conflict"
    EVIDENCE = "evidence"
    LOW_EVIDENCE_CONFLICT = "conflict on thin evidence"


class AlignmentMeasure(StrEnum):
    """The measures that use the order of the words."""

    MIN_LEADING_COVERAGE = "lesser leading coverage"
    MAX_LEADING_COVERAGE = "greater leading coverage"
    PHRASE_COVERAGE = "phrase coverage"
    REPETITION = "repetition"
    FIRST_WORD_CONFLICT = "first word conflict"
    DESIGNATOR_CONFLICT = "designator conflict"
    SERIES_CONFLICT = "series conflict"
    SERIES_OMISSION = "series omission"
    WORD_SUBSTITUTION = "word substitution"


class DistinctionMeasure(StrEnum):
    """Small differences that identify another entity. As features, they range from 0 to 1."""

    DESIGNATOR = "decisive conflict"
    WORD = "decisive substitution"
    GIVEN_NAME = "given name conflict"
    RELATIVE = "given name and date conflict"
    OMISSION = "series omission in a field"


class ValueMeasure(StrEnum):
    EQUAL = "equal"
    EDIT = "edit"
    JARO_WINKLER = "jaro-winkler"
    RATIO = "ratio"
    NEARNESS = "nearness"
    PRESENT = "present"
    VARIANT = "variant"


class CodeMeasure(StrEnum):
    BEST = "best code"
    BEST_OF_BOTH = "best code of both"
    RAREST = "rarest code"
    ALL = "all codes"

    @property
    def exact_name(self) -> str:
        """The feature name of the variant that counts only exact occurrences."""
        return f"{self} exactly"


def format_ngram_tokenizer_name(size: int, column: str) -> str:
    """Return the name of the n-grams of `column`, for a `size` that TokenizerName lacks."""
    return f"{size}-grams of {column}"


def format_configured_parser_name(column: str, number: int) -> str:
    """Return the name of candidate parser `number`, from 1, of the settings for `column`."""
    return f"reading {number} of the settings for {column!r}"
