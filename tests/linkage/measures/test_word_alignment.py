import random

import numpy as np
import pytest
from rapidfuzz.distance import LCSseq

from battleship.linkage.measures.word_alignment import compute_alignment_measures
from battleship.linkage.text.designators import canonicalize_versions
from battleship.linkage.text.legal_forms import abbreviate_legal_forms
from battleship.linkage.text.normalization import normalize_text
from battleship.linkage.text.units import canonicalize_quantities
from tests.support.linkage import build_corpus


def measure_pair(left, right):
    corpus = build_corpus({"name": [canonicalize_quantities(text) for text in (left, right)]})
    measures = compute_alignment_measures(corpus.tokens["word"], np.array([corpus.record_text_ids]))
    return {name: values[0] for name, values in measures.items()}


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("john lee", "jhon lee"),
        ("john lee", "lee j"),
        ("acme international manufacturing", "acme intl mfg"),
        ("department of roads", "dept of rds"),
        ("international business machines", "ibm"),
        ("bank of new zealand", "bnz"),
        ("i wireless center", "iwireless center"),
        ("ab1 2cd", "ab12cd"),
        ("growth fund ii", "growth fund 2"),
        ("9 fifth avenue", "09 5th avenue"),
        ("flat 2a 15 north second street", "flat 2 a 15 n 2nd st"),
        ("linen shirt large", "linen shirt l"),
        ("flour 1 lb", "flour 454g"),
        ("cable 16", "cable 16 ft"),
        ("graphics card 1024 MB", "graphics card 1GB"),
        ("tonic 6x200ml", "tonic 0,2 L pack of 6"),
    ],
)
def test_spellings_of_one_name_cover_each_other(left, right):
    measures = measure_pair(left, right)
    assert measures["lesser near coverage"] > 0.7
    assert measures["designator conflict"] == 0.5


@pytest.mark.parametrize(
    ("left", "right", "is_series"),
    [
        ("flat a 5 elm avenue", "flat b 5 elm ave", False),
        ("flat 1 1 elm road", "flat 2 1 elm road", False),
        ("flat 1 2 elm road", "flat 2 1 elm road", False),
        ("flat 6 2 elm road", "apartment 7 2 elm road", False),
        ("30 north elm street", "30 south elm street", False),
        ("12 elm road", "120 elm road", False),
        ("5 elm road suite 2100", "5 elm road suite 2200", False),
        ("growth fund ii", "growth fund iii", True),
        ("growth fund 12", "growth fund 13", True),
        ("ann lee jr", "ann lee sr", True),
        ("linen shirt xl", "linen shirt xxl", True),
        ("cola 330ml 6 pack", "12 x 330 ml cola", True),
        ("memory card 16 GB", "32GB memory card", True),
        ("rice 1.5 kg", "rice 15 kg", True),
    ],
)
def test_different_designators_conflict(left, right, is_series):
    measures = measure_pair(left, right)
    assert measures["designator conflict"] == 1.5
    assert measures["series conflict"] == 0.5 + is_series


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("555 0101", "555 0102"),
        ("flat a 5 elm road", "5 elm road"),
        ("camera s610 coolpix610bk", "camera s610 26125"),
        ("cola 12 oz", "cola 355 ml"),
        ("flat a elm road", "flat b mill lane"),
        ("p shenoy j haritsa s sudarshan", "p shenoy jr haritsa s sudarshan"),
        ("y fu w wang j chiang o ito k koperski", "y fu w wang j chiang k koperski"),
    ],
)
def test_bare_numbers_and_unrelated_designators_do_not_conflict(left, right):
    assert measure_pair(left, right)["designator conflict"] == 0.5


def test_long_words_get_credit_within_two_edits():
    rng = random.Random(0)
    words = ["k" + "".join(rng.choices("abc", k=rng.randint(6, 8))) + "z" for _ in range(600)]
    corpus = build_corpus({"name": words})
    measures = compute_alignment_measures(
        corpus.tokens["word"], corpus.record_text_ids.reshape(-1, 2)
    )
    expected = [LCSseq.distance(*pair) <= 2 for pair in zip(words[::2], words[1::2], strict=True)]
    assert 20 < sum(expected) < 250
    assert (measures["lesser near coverage"] > 0).tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Editor v22", "editor ver 22"),
        ("Editor V. 9.0", "editor ver 9"),
        ("Editor Version 9.10", "editor ver 9.10"),
        ("Fund V 2019", "fund v 2019"),
        ("V6B 1A1 dev2 10.0.1", "v6b 1a1 dev2 10.0.1"),
    ],
)
def test_versions_have_one_spelling(text, expected):
    assert canonicalize_versions(normalize_text(text)) == expected


def test_measures_are_symmetric_and_independent_of_other_pairs():
    rng = random.Random(0)
    words = ["a", "ab", "abc", "b", "bc", "ii", "2", "12", "flat", "flt", "fund", "5kg", "5", "c"]
    texts = [" ".join(rng.choices(words, k=rng.choice([0, 1, 3, 6, 70]))) for _ in range(200)]
    corpus = build_corpus({"name": texts})
    pairs = corpus.record_text_ids.reshape(-1, 2)

    forward = compute_alignment_measures(corpus.tokens["word"], pairs)
    backward = compute_alignment_measures(corpus.tokens["word"], pairs[::-1, ::-1])

    for name, values in forward.items():
        np.testing.assert_array_equal(values, backward[name][::-1], err_msg=name)
        assert 0 <= np.nanmin(values) <= np.nanmax(values) <= 1.5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cobalt Limited Liability Company", "cobalt llc"),
        ("Общество с ограниченной ответственностью «Луч»", "ooo luch"),
        ("Vela S. de R.L.", "vela srl"),
        ("Unlimited Companions", "unlimited companions"),
    ],
)
def test_legal_forms_are_abbreviated(text, expected):
    assert abbreviate_legal_forms(normalize_text(text)) == expected
