from itertools import combinations

import numpy as np
import pytest

from battleship.linkage.errors import DataError
from battleship.linkage.fields import align_fields
from battleship.linkage.options import Options
from battleship.linkage.options.comparison import Comparison
from battleship.linkage.options.decision import Clustering, DecisionOptions
from battleship.linkage.options.preparation import ColumnOptions, PreparationOptions
from battleship.linkage.options.rules import RuleOptions, Term, Veto
from battleship.linkage.pairs import enumerate_group_pairs, find_components, make_ordered_pairs
from battleship.linkage.records import Table
from battleship.linkage.rules.vetoes import Vetoes
from battleship.model.features.attribution import SourceKind
from battleship.model.hybrid.models import HybridModel, TransformerModel
from battleship.model.linker import Linker
from tests.support.score_cache import build_score_cache

VETO = Veto(Comparison("tax"))
OPTIONS = Options(rules=RuleOptions(vetoes=(VETO,)))


def build_firms(*taxes):
    count = len(taxes)
    return Table({"name": ["acme tools ltd"] * count, "at": ["1 mill lane"] * count, "tax": taxes})


@pytest.mark.parametrize("clustering", Clustering)
def test_a_record_without_a_value_does_not_bridge_two_that_differ(labels, clustering):
    table = build_firms("de11", *[""] * 6, "de12")
    answers = labels({(0, 1): True})
    model = Linker([table], options=OPTIONS).train(answers)
    resolution = model.resolve(answers, DecisionOptions(clustering=clustering))
    assert resolution.cluster_of.tolist() == [0] * 7 + [7]
    assert not resolution.decide(np.array([[0, 7], [1, 7]])).is_match.any()


def test_only_a_label_on_the_same_pair_overrides_a_veto(labels):
    model = Linker([build_firms("de11", "", "de12", "de12")], options=OPTIONS).train(labels())
    chain = model.resolve(labels({(0, 1): True, (1, 2): True})).cluster_of
    assert chain[0] != chain[2]
    direct = model.resolve(labels({(0, 2): True}))
    assert direct.decide(np.array([[0, 2], [0, 3]])).is_match.tolist() == [True, False]


def test_a_veto_applies_to_inline_records_and_is_attributed(labels):
    model = Linker([build_firms("de11"), build_firms("de11")], options=OPTIONS).train(labels())
    inline = build_firms("de11", "de11", "de11"), build_firms("DE11", "", "de12"), (0, 1)
    assert (model.score_records(*inline) > 0.5).tolist() == [True, True, False]
    assert model.explain_records(*inline).rank_contributions()[2][0][:2] == (SourceKind.VETO, "tax")


def test_a_veto_holds_against_a_transformer_and_on_an_identifier(labels):
    rules = RuleOptions(vetoes=(VETO,), identifier="tax")
    linker = Linker(
        [build_firms("de11"), build_firms("de11", "de12")], options=Options(rules=rules)
    )
    fast_model, pairs = linker.train(labels()), linker.candidates
    cache = build_score_cache(pairs, np.full(2, 30.0))
    for model in (
        fast_model,
        HybridModel(fast_model, cache, weight=1),
        TransformerModel(fast_model, cache),
    ):
        assert model.resolve(labels()).matches.pairs.tolist() == [[0, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_no_cluster_keeps_a_forbidden_pair_and_none_is_split_without_need(seed):
    rng, size = np.random.default_rng(seed), 120
    years = np.where(rng.random(size) < 0.3, np.nan, rng.integers(0, 3 + 30 * (seed % 4), size))
    table = Table({"year": ["" if np.isnan(year) else f"{year:.0f}" for year in years]})
    veto = Veto(Comparison("year", "absolute", tolerance=2), below=0.5)
    vetoes = Vetoes([veto], align_fields([table]), [table])
    links = make_ordered_pairs(*rng.integers(0, size, (2, 30 * (1 + seed))))
    before = find_components(links, size)
    after = vetoes.split_clusters(before, links, rng.random(len(links)), allowed=links[:0])

    def has_conflict(records):
        return any(abs(years[one] - years[other]) > 1 for one, other in combinations(records, 2))

    assert not any(map(has_conflict, enumerate_group_pairs(after)))
    for ends in after[links]:
        assert ends[0] == ends[1] or has_conflict(np.flatnonzero(np.isin(after, ends)))


def test_a_veto_that_could_never_apply_is_refused():
    with pytest.raises(DataError, match="'tax', which no other table has"):
        Linker([build_firms("de11"), Table({"name": ["acme"]})], options=OPTIONS)


@pytest.mark.parametrize("measure", ["absolute", "date", "geographic"])
def test_a_measure_that_can_read_no_value_is_refused(measure):
    comparison = Comparison("tax", measure, tolerance=2)
    for options in (
        Options(rules=RuleOptions(vetoes=(Veto(comparison),))),
        Options(rules=RuleOptions(weighted=(Term(comparison),), threshold=0.5)),
        Options(comparisons=(comparison,)),
    ):
        with pytest.raises(DataError, match="'tax' has none"):
            Linker([build_firms("de11", "de12", "")], options=options)


def test_a_veto_reads_values_as_prepared(labels):
    prepared = PreparationOptions(columns=(ColumnOptions("tax", strip_punctuation=True),))
    options = Options(preparation=prepared, rules=OPTIONS.rules)
    model = Linker([build_firms("de-11"), build_firms("de11", "de12")], options=options).train(
        labels()
    )
    assert model.resolve(labels()).matches.pairs.tolist() == [[0, 1]]
    inline = build_firms("de.13", "de.13"), build_firms("de13", "de14"), (0, 1)
    assert (model.score_records(*inline) > 0.5).tolist() == [True, False]
