"""The names in saved models and model files are a stored format, independent of Python names."""

import gzip
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from battleship.linkage.options import Options
from battleship.linkage.options.rules import RuleOptions
from battleship.linkage.records import Table
from battleship.model.linker import Linker
from battleship.model.matchers import prior
from battleship.model.serialization.portable import export_model

FAST_MODEL_KEYS = {
    *("context", "temperature", "labeled_pairs", "labeled_is_match"),
    *("witness_candidates", "witness_scores", "bias", "weights", "word_columns", "word_weights"),
    "series_limit",
}
TREE_KEYS = {f"learned {name}" for name in ("roots", "children", "feature", "threshold", "value")}


@pytest.mark.parametrize(
    ("learner", "learner_keys"),
    [
        (None, set()),
        ("svm", {"learned bias", "learned weights", "setting C"}),
        ("decision_tree", {*TREE_KEYS, "setting max_leaf_nodes"}),
    ],
)
def test_a_saved_model_has_the_stored_array_names(linked, labels, learner, learner_keys):
    linker = Linker(linked.tables, options=Options(rules=RuleOptions(learner=learner)))
    saved = np.load(io.BytesIO(linker.train(labels()).save()))

    assert set(saved) == FAST_MODEL_KEYS | learner_keys


def test_a_model_file_has_the_released_keys(linked, labels):
    content = export_model(linked.linker.train(labels()), 1, [], {})
    _, head, body = map(json.loads, gzip.decompress(content).splitlines())

    assert set(head) == {"settings", "lessons"}
    assert set(head["lessons"]) == {
        *("bias", "blocks", "words"),
        *("accepts_relatives", "accepts_series_omissions"),
    }
    assert set(head["lessons"]["blocks"][0]) == {"columns", "is_added", "weights"}
    assert set(head["lessons"]["words"]) == {
        *("word on both sides", "word on one side", "run on both sides", "run on one side")
    }
    assert set(body) >= {
        *("model_version", "tables", "corpus", "vetoed", "matcher", "temperature"),
        *("context", "witness"),
    }
    assert set(body["corpus"]) >= {
        *("fields", "comparisons", "common_values", "rarities", "vector_lengths")
    }
    assert set(body["corpus"]["fields"][0]) >= {
        *("columns", "spellings", "kind", "extracted_as", "extracted_from", "placeholders")
    }


@pytest.fixture(scope="module")
def features():
    table = Table(
        {
            "name": ["red kettle", "red kettles"],
            "price": ["9.50", "12"],
            "sold": ["2020-01-02", "2020-02-01"],
        }
    )
    return Linker([table])._candidate_set.blocked.features


def test_the_prior_lists_exactly_the_computed_features(features):
    record_group, text_group, number_group, date_group = features.groups

    assert set(prior.RECORD_WEIGHTS) == set(record_group.names)
    assert set(prior.FIELD_WEIGHTS) == {*text_group.names, *number_group.names, *date_group.names}
    assert set(prior.DATE_WEIGHTS) == set(prior.FIELD_WEIGHTS)


@pytest.mark.parametrize("group_index", [0, 1])
def test_a_feature_without_a_prior_weight_is_an_error(features, group_index):
    groups = list(features.groups)
    groups[group_index] = replace(groups[group_index], names=["renamed"])

    with pytest.raises(KeyError, match="'renamed' has no prior weight"):
        prior.build_prior(replace(features, groups=groups))
