import re

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from battleship.linkage.measures.sets import SOUNDEX_TOKENIZER
from battleship.linkage.text.normalization import IDEOGRAPHS, remove_separators
from battleship.linkage.text.token_sets import build_token_sets
from battleship.linkage.text.tokenizers import (
    RUN_TOKENIZER,
    WORD_TOKENIZER,
    NgramTokenizer,
    encode_code_points,
    encode_without_separators,
)

TEXTS = st.lists(st.text("ab9 王é\U00020000\0-./+\u3000\t", max_size=8), max_size=5)


def split_words(text):
    return re.sub("[-./]", "", text).split()


def split_runs(text):
    return re.findall(f"[a-z]+|[0-9]+|[{IDEOGRAPHS}]", text)


def create_ngram_splitter(size):
    def split_ngrams(text):
        compact = "".join(split_words(text))
        padded = f" {compact} ".ljust(size) if compact and size > 1 else compact
        return [padded[start : start + size] for start in range(len(padded) - size + 1)]

    return split_ngrams


@settings(max_examples=100, derandomize=True, deadline=None)
@given(TEXTS, st.integers(1, 5))
@example(["kx-tg9 phone", "", "kx"], 3)
def test_the_tokenizers_agree_with_reference_implementations(texts, size):
    cases = (
        (WORD_TOKENIZER, split_words),
        (RUN_TOKENIZER, split_runs),
        (NgramTokenizer(size), create_ngram_splitter(size)),
    )
    for tokenizer, reference in cases:
        expected = list(map(reference, texts))
        assert tokenizer.tokenize_texts(texts).to_lists() == list(map(tokenizer, texts)) == expected
        token_sets = build_token_sets(texts, tokenizer)
        assert token_sets.vocabulary == sorted(set().union(*expected))
        assert token_sets.has_digit.tolist() == ["9" in token for token in token_sets.vocabulary]
        assert token_sets.matrix.toarray().tolist() == [
            [token in row for token in token_sets.vocabulary] for row in expected
        ]
    assert SOUNDEX_TOKENIZER.tokenize_texts(texts).to_lists() == list(map(SOUNDEX_TOKENIZER, texts))
    compact = ["".join(split_words(text)) for text in texts]
    assert list(map(remove_separators, texts)) == compact
    np.testing.assert_equal(encode_without_separators(texts), encode_code_points(compact))
