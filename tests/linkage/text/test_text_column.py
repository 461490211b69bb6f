import random

import pyarrow as pa
import pytest

from battleship.linkage.schema.columns import (
    CANONICAL_TEXT_PARSER,
    QUANTITY_TEXT_PARSER,
    TEXT_PARSER,
)
from battleship.linkage.schema.placeholders import blank_placeholders, has_placeholder_form
from battleship.linkage.text.normalization import NOT_PLAIN_TEXT, PLAIN_TEXT
from battleship.linkage.text.text_column import TextColumn, screen_texts

PIECES = [
    *"aB10-./@,;:&_+#'()<>[]\t\n\x1c\xa0é\u212a\ud800",
    *[" ", " ", ", ", "Ann", "lee", "limited", "00", "000", "7777", "123", "4567", "1900", "01"],
    *["n/a", "NULL", "none", "NaT", "xxxx", "not known", "test", "1970-01-01", "12/31/9999"],
    *["2 KG", "6x", "330ml", " pack"],
]


@pytest.fixture(scope="module")
def texts():
    generator = random.Random(0)
    return ["".join(generator.choices(PIECES, k=generator.randrange(6))) for _ in range(20_000)]


def test_a_column_is_a_sequence_of_its_texts():
    texts = ["b", "", "a", "b"]
    arrow = pa.chunked_array([texts[:1], texts[1:]])
    for column in (TextColumn.from_texts(texts), TextColumn.from_arrow(arrow)):
        assert column.dictionary == ["b", "", "a"]
        assert (list(column), len(column), column[-2], column[::3]) == (texts, 4, "a", ["b", "b"])


@pytest.mark.parametrize("parser", [TEXT_PARSER, CANONICAL_TEXT_PARSER, QUANTITY_TEXT_PARSER])
def test_bulk_normalization_equals_that_of_single_values(parser, texts):
    assert screen_texts(texts, required=PLAIN_TEXT, excluded=NOT_PLAIN_TEXT).sum() > 1000
    assert parser.normalize_values(texts) == list(map(parser.normalize_value, texts))


def test_bulk_blanking_equals_that_of_single_values(texts):
    expected = ["" if text == "Ann" or has_placeholder_form(text) else text for text in texts]
    assert blank_placeholders(texts, ["Ann"]) == expected
    assert list(blank_placeholders(TextColumn.from_texts(texts), ["Ann"])) == expected
