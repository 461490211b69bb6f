import numpy as np
import pytest
from scipy.special import expit

from battleship.clients import samples
from battleship.linkage.records import Table
from battleship.model.features.attribution import (
    MAX_CONTRIBUTIONS,
    Attribution,
    AttributionSource,
    SourceKind,
)
from battleship.model.hybrid.models import HybridModel, TransformerModel
from battleship.model.linker import Linker
from tests.support.score_cache import build_score_cache


def sum_to_probabilities(attribution):
    return expit(
        [
            sum(contribution.log_odds for contribution in contributions)
            for contributions in attribution.rank_contributions()
        ]
    )


def test_contributions_sum_to_the_score_by_id_and_inline(linked, labels, people):
    model = linked.linker.train(labels({(0, 200): True, (0, 201): False}))
    by_id = model.explain(linked.linker.candidates)
    assert sum_to_probabilities(by_id) == pytest.approx(model.probabilities, rel=1e-4)
    assert by_id.get_contribution(AttributionSource(SourceKind.CONTEXT)).any()

    first = [*linked.left[:40], linked.left[0], ("", "", "")]
    second = [*linked.right[:20], *linked.right[100:120], linked.left[0], linked.right[0]]
    inline = people.build_table(first), people.build_table(second), (0, 1)
    attribution = model.explain_records(*inline)
    assert sum_to_probabilities(attribution) == pytest.approx(
        model.score_records(*inline), rel=1e-4
    )
    assert (SourceKind.RULE, "a blank record") in [
        contribution[:2] for contribution in attribution.rank_contributions()[-1]
    ]


def test_a_token_with_a_learned_weight_is_a_source(people, labels):
    names = [name for name, *_ in people.generate(60)]
    suffixes = ["upgrade", "boxed"] * 30
    right = [f"{name} {suffix}" for name, suffix in zip(names, suffixes, strict=True)]
    answers = {(row, 60 + row): suffixes[row] == "boxed" for row in range(58)}
    model = Linker([Table({"name": names}), Table({"name": right})]).train(labels(answers))
    inline = Table({"name": ["ann lee"] * 2}), Table({"name": ["ann lee upgrade", "ann lee boxed"]})
    for attribution in (
        model.explain(np.array([[58, 118], [59, 119]])),
        model.explain_records(*inline, (0, 1)),
    ):
        upgrade, boxed = (
            {r[:2]: r.log_odds for r in contributions}
            for contributions in attribution.rank_contributions()
        )
        assert (
            upgrade[SourceKind.UNSHARED_TOKEN, "upgrade"]
            < -0.5
            < 0.5
            < boxed[SourceKind.UNSHARED_TOKEN, "boxed"]
        )


def test_contributions_past_the_limit_are_summed():
    [contributions] = Attribution.from_columns(
        {AttributionSource(SourceKind.COLUMN, str(n)): [float(n)] for n in range(30)}
    ).rank_contributions()
    assert len(contributions) == MAX_CONTRIBUTIONS
    assert contributions[0] == (SourceKind.COLUMN, "29", 29)
    assert contributions[-1] == (SourceKind.OTHER, "", sum(range(11)))


def test_a_constant_column_has_zero_weight(linked, labels):
    tables = [Table({**table.columns, "land": ["peru"] * 200}) for table in linked.tables]
    weights = Linker(tables).train(labels()).compute_column_weights()
    assert weights.get("land", 0) < 1e-6
    assert min(weights[name] for name in ("name", "street")) > 0.2
    assert sum(weights.values()) == pytest.approx(1)


def test_contributions_include_the_transformer(linked, labels):
    pairs, fast_model = linked.linker.candidates, linked.linker.train(labels())
    cache = build_score_cache(pairs, np.ones(len(pairs)))
    for model in HybridModel(fast_model, cache, weight=0.5), TransformerModel(fast_model, cache):
        assert sum_to_probabilities(model.explain(pairs)) == pytest.approx(
            model.probabilities, rel=1e-4
        )


def test_whole_record_contributions_count_for_the_text_column(labels):
    sample = samples.generate_products(300)
    names = ["title", "brand", "price"]
    tables = [
        Table({n: [r[n] for r in rows] for n in names}) for rows in (sample.left, sample.right)
    ]
    weights = Linker(tables).train(labels()).compute_column_weights()
    assert weights["title"] > 0.5
