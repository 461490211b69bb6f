import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from battleship.linkage.measures.defaults import (
    compute_code_measures,
    compute_edit_measures,
    compute_number_measures,
    compute_token_measures,
)
from tests.support.linkage import build_corpus

TEXTS = st.lists(st.sampled_from(["red", "pen", "x1", "20", "ink"]), min_size=1).map(" ".join)


def build_title_corpus(*values):
    return build_corpus({"title": values})


@settings(derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_token_measures_are_symmetric_and_the_cosine_is_tf_idf(left, right):
    corpus = build_title_corpus(left, right, "red ink")
    measures = compute_token_measures(corpus, corpus.record_text_ids[np.array([[0, 1], [1, 0]])])
    for forward, backward in measures.values():
        np.testing.assert_equal(forward, backward)
    token_sets = corpus.tokens["word"]
    a, b = token_sets.matrix[corpus.record_text_ids[:2]].toarray() * token_sets.idf
    assert measures["word cosine"][0] == pytest.approx(a @ b / np.sqrt((a @ a) * (b @ b)))


def test_a_code_is_found_however_it_is_punctuated():
    corpus = build_title_corpus(
        "phone KX-TG9331", "KX TG 9331T cordless", "phone KX-TG9442", "phone"
    )
    actual = compute_code_measures(corpus, np.array([[0, 1], [0, 2], [3, 3]]))["best code exactly"]
    np.testing.assert_equal(actual, [1, 0, np.nan])


def test_the_measures_keep_the_names_and_the_order_that_model_files_store():
    corpus, pairs = build_title_corpus("pen x100", "12"), np.array([[0, 1]])
    overlaps = [
        "cosine",
        "lesser coverage",
        "greater coverage",
        "rarest shared",
        "lesser rarest unshared",
        "greater rarest unshared",
        "digits coverage",
        "digits conflict",
    ]
    fuzzy_overlaps = [
        "lesser near coverage",
        "greater near coverage",
        "lesser unexplained",
        "greater unexplained",
        "conflict",
        "evidence",
        "conflict on thin evidence",
    ]
    codes = ["best code", "best code of both", "rarest code", "all codes"]
    assert list(compute_token_measures(corpus, pairs)) == [
        *(f"{tokenizer} {name}" for tokenizer in ("word", "run", "trigram") for name in overlaps),
        *fuzzy_overlaps,
        *("lesser leading coverage", "greater leading coverage", "phrase coverage", "repetition"),
        *("first word conflict", "designator conflict", "series conflict", "series omission"),
        "word substitution",
    ]
    assert list(compute_code_measures(corpus, pairs)) == codes + [f"{n} exactly" for n in codes]
    assert list(compute_edit_measures(corpus, pairs)) == ["equal", "edit", "jaro-winkler"]
    assert list(compute_number_measures(corpus, pairs)) == ["ratio", "nearness"]
