"""Exports a trained model as one file that gives the same pair scores without the session's
records.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter

from battleship.linkage.arrays import Vector
from battleship.linkage.options import Options
from battleship.linkage.records import Table
from battleship.linkage.rules.vetoes import Vetoes
from battleship.linkage.text.versions import PreparationVersion
from battleship.model.matchers.factory import create_matcher
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.matchers.pair_scorer import PairScorer
from battleship.model.scoring_model import ScoringModel
from battleship.model.serialization import model_file
from battleship.model.serialization.model_body import ModelBody, StoredArray
from battleship.model.serialization.model_file import ModelFileError, ModelHead, TableSchema
from battleship.model.serialization.stored_corpus import (
    create_uniform_table,
    deserialize_corpus,
    serialize_corpus,
)
from battleship.model.serialization.warm_start import extract_warm_start_weights
from battleship.model.training.context import IDENTITY_WEIGHTS
from battleship.model.training.fast_model import FastModel

_OPTIONS_ADAPTER = TypeAdapter(Options)
_EMPTY_MATCHER = FastMatcher(0, np.empty(0), np.empty(0, np.int32), np.empty(0, np.float16))
_TRAILING_JOINER = re.compile(r"[a-z0-9][-./](?![a-z0-9])")
_PROBE_PAIRS = [
    ("Émber kettle KX-200/b 1.5 l", "ember ketle kx200b, white"),
    ("A. Lee, 12 Mill Road", "Ann Lee 12 Mill Rd"),
    ("1,299.50", "1250"),
    ("03/04/1990", "1990-04-03"),
]


def export_model(
    model: ScoringModel, version: int, tables: Sequence[TableSchema], settings: dict[str, Any]
) -> bytes:
    """Return the model file's content. `settings` are the session's, in the shape of `Options`."""
    if not isinstance(model, FastModel):
        raise ModelFileError("The model uses a transformer, which a model file cannot contain.")
    scorer, options = model.pair_scorer, _OPTIONS_ADAPTER.validate_python(settings)
    _validate_portable(options)
    # Must come first: scoring makes the corpus compute its lazy statistics.
    probe_scores = _compute_probe_scores(scorer)
    state, veto_corpus = scorer.matcher.save(), scorer.vetoes.corpus
    warm_start = None
    if not options.rules.has_manual_rules:
        default = _EMPTY_MATCHER.load(state)
        warm_start = extract_warm_start_weights(default, scorer.corpus, scorer.temperature)
    body = ModelBody(
        model_version=version,
        tables=list(tables),
        corpus=serialize_corpus(scorer.corpus),
        veto_corpus=None if veto_corpus is None else serialize_corpus(veto_corpus),
        matcher={name: _encode_array(array) for name, array in state.items()},
        temperature=scorer.temperature,
        context_weights=model.context_weights.tolist(),
        probe_scores=probe_scores.tolist(),
    )
    return model_file.encode_model(ModelHead(settings=settings, warm_start=warm_start), body)


@dataclass(frozen=True)
class PortableModel:
    scorer: PairScorer
    context_weights: Vector
    options: Options
    settings: Mapping[str, Any]
    tables: Sequence[TableSchema]
    version: int

    @classmethod
    def load(cls, content: bytes) -> Self:
        """Decode a model file. Raises DataError unless it scores as it did when it was exported."""
        format_version, head, body = model_file.decode_model(content, ModelBody)
        settings = head.settings
        try:
            options = _OPTIONS_ADAPTER.validate_python(settings)
            context_weights = np.reshape(body.context_weights, IDENTITY_WEIGHTS.shape)
            scorer = _restore_scorer(body, options, format_version)
        except LookupError, TypeError, ValueError:
            scorer = None
        if scorer is None:
            raise ModelFileError(
                "The model is from a release that compares records differently, and would give "
                "other scores. Export it again, or start a session from it."
            )
        return cls(scorer, context_weights, options, settings, body.tables, body.model_version)


def _validate_portable(options: Options) -> None:
    for comparison in (*options.comparisons, *options.rules.comparisons):
        if comparison.encoder:
            raise ModelFileError(
                f"The model compares by the encoder {comparison.encoder!r}, which a file cannot "
                "contain. Compare a column of vectors instead."
            )


def _encode_array(array: Any) -> StoredArray:
    return StoredArray(dtype=array.dtype.name, values=array.tolist())


def _restore_scorer(body: ModelBody, options: Options, format_version: int) -> PairScorer | None:
    """Return the scorer of the first preparation version that reproduces the probe scores."""
    for version in _list_possible_versions(body, format_version):
        scorer = _build_scorer(body, options, version)
        # The last digits differ between processors.
        if np.allclose(_compute_probe_scores(scorer), body.probe_scores, rtol=1e-4, atol=1e-4):
            return scorer
    return None


def _list_possible_versions(body: ModelBody, format_version: int) -> list[PreparationVersion]:
    """Return the likeliest first. Format 1 does not record which of two tokenizations it used."""
    if format_version > 1:
        return [PreparationVersion(format_version)]
    shows_joiners = any(map(_TRAILING_JOINER.search, body.corpus.common_values))
    return [
        PreparationVersion(1, keeps_joiners) for keeps_joiners in (shows_joiners, not shows_joiners)
    ]


def _build_scorer(body: ModelBody, options: Options, version: PreparationVersion) -> PairScorer:
    corpus = deserialize_corpus(body.corpus, options.preparation, version)
    veto_corpus = (
        None
        if body.veto_corpus is None
        else deserialize_corpus(body.veto_corpus, options.preparation, version)
    )
    state = {name: np.array(array.values, array.dtype) for name, array in body.matcher.items()}
    matcher = create_matcher(_EMPTY_MATCHER, corpus, options.rules, 0).load(state)
    return PairScorer(
        corpus, Vetoes.from_corpus(veto_corpus, options.rules.vetoes), matcher, body.temperature
    )


def _compute_probe_scores(scorer: PairScorer) -> Vector:
    """Return the log-odds of _PROBE_PAIRS with vetoes, then without: vetoes mask the matcher."""
    corpora = [corpus for corpus in (scorer.corpus, scorer.vetoes.corpus) if corpus is not None]
    fields = [field for corpus in corpora for field in corpus.fields]
    # Vector columns stay blank, since a probe number would parse as a vector of the wrong length.
    blank = {
        name: [""] * len(_PROBE_PAIRS)
        for corpus in corpora
        for column, encoder in list(corpus.vectors)
        if not encoder
        for name in filter(None, corpus.fields[corpus.get_field_index(column)].columns)
    }
    probe_tables = (create_uniform_table(fields, side) for side in zip(*_PROBE_PAIRS, strict=True))
    first, second = (Table({**table.columns, **blank}) for table in probe_tables)
    table_indices = 0, len(fields[0].columns) - 1
    vetoed_log_odds = scorer.explain_records(first, second, table_indices).log_odds
    return np.concatenate(
        [
            vetoed_log_odds,
            scorer.matcher.score(scorer.build_record_pairs(first, second, table_indices)),
        ]
    )
