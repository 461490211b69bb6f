"""Converts a matcher's weights to and from names, as the prior for other tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from battleship.linkage.corpus import Corpus
from battleship.linkage.pairs import NO_PAIRS
from battleship.linkage.stored_names import TokenizerName
from battleship.model.features.adjustments import has_given_names
from battleship.model.features.dense import compute_features
from battleship.model.features.groups import FeatureGroup
from battleship.model.features.indicators import INDICATOR_TOKENIZERS
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.serialization.model_file import GroupWeights, WarmStartWeights

# The keys in a model file of each tokenizer's shared and unshared indicators.
_INDICATOR_NAMES = {
    TokenizerName.WORD: ("word on both sides", "word on one side"),
    TokenizerName.RUN: ("run on both sides", "run on one side"),
}


def extract_warm_start_weights(
    matcher: FastMatcher, corpus: Corpus, temperature: float
) -> WarmStartWeights:
    """Return the weights by name, divided by `temperature` to undo the sharpening of training."""
    weights = iter((matcher.weights / temperature).tolist())
    groups = [
        GroupWeights(
            columns=_get_column_names(group, corpus),
            is_added=group.is_added,
            weights={name: next(weights) for name in group.names},
        )
        for group in compute_features(corpus, NO_PAIRS).groups
    ]
    columns, word_weights = matcher.word_columns, matcher.word_weights.astype(float) / temperature
    weights_by_token = {}
    for kind, start, ids in _iter_indicator_ranges(corpus):
        tokens, is_of_kind = np.array(list(ids), object), (columns >= start)
        is_of_kind &= columns < start + len(ids)
        weighted_tokens = tokens[columns[is_of_kind] - start]
        weights_by_token[kind] = dict(
            zip(weighted_tokens, word_weights[is_of_kind].tolist(), strict=True)
        )
    return WarmStartWeights(
        bias=matcher.bias / temperature,
        groups=groups,
        words=weights_by_token,
        accepts_relatives=has_given_names(corpus) and math.isinf(matcher.relative_limit),
        accepts_series_omissions=corpus.version.aligns_words and math.isinf(matcher.series_limit),
    )


def create_warm_start_matcher(warm_start: WarmStartWeights, corpus: Corpus) -> FastMatcher:
    """Return a matcher whose weights and prior mean are `warm_start`.

    A feature that `warm_start` lacks keeps its default prior. Tokens that `corpus` lacks are
    dropped.
    """
    default_weights = iter(FastMatcher.from_prior(corpus).weights)
    weights = []
    for group in compute_features(corpus, NO_PAIRS).groups:
        stored_weights = _find_group_weights(group, corpus, warm_start.groups)
        weights += [stored_weights.get(name, next(default_weights)) for name in group.names]
    weights_by_token = {
        start + ids[token]: weight
        for kind, start, ids in _iter_indicator_ranges(corpus)
        for token, weight in warm_start.words.get(kind, {}).items()
        if token in ids
    }
    columns = np.array(sorted(weights_by_token), np.int32)
    word_weights = np.array([weights_by_token[column] for column in columns.tolist()], np.float16)
    matcher = FastMatcher(warm_start.bias, np.array(weights), columns, word_weights)
    return replace(matcher, warm_start=matcher).add_limits(
        corpus,
        relatives=not warm_start.accepts_relatives,
        series=not warm_start.accepts_series_omissions,
    )


def _find_group_weights(
    group: FeatureGroup, corpus: Corpus, stored_groups: Sequence[GroupWeights]
) -> dict[str, float]:
    """Return the stored weights for `group`. A field matches by any of its column names."""
    columns = set(_get_column_names(group, corpus))
    matching_weights = (
        stored.weights
        for stored in stored_groups
        if stored.is_added == group.is_added and not stored.weights.keys().isdisjoint(group.names)
        if columns.intersection(stored.columns) or not (columns or stored.columns)
    )
    return next(matching_weights, {})


def _get_column_names(group: FeatureGroup, corpus: Corpus) -> list[str]:
    names = () if group.field is None else corpus.fields[group.field].names
    return sorted({name.strip().casefold() for name in names if name})


def _iter_indicator_ranges(corpus: Corpus) -> Iterator[tuple[str, int, Mapping[str, int]]]:
    """Yield the stored name, first column and token ids of each range of indicator columns."""
    start = 0
    for tokenizer in INDICATOR_TOKENIZERS:
        ids = corpus.tokens[tokenizer].ids
        for name in _INDICATOR_NAMES[tokenizer]:
            yield name, start, ids
            start += len(ids)
