import numpy as np
from scipy.sparse import csr_array

from battleship.linkage.corpus import Corpus
from battleship.linkage.kernels import RaggedArray
from battleship.linkage.records import Table
from battleship.linkage.text.token_sets import append_unions
from tests.support.linkage import build_corpus


def test_append_unions_equals_the_dense_union():
    rng = np.random.default_rng(0)
    sizes, groups = rng.integers(0, 40, 30), rng.integers(30, size=(100, 4))
    items = rng.choice(np.r_[:70, 4090:4100, 8990:9000], sizes.sum()).astype(np.int32)
    lists = RaggedArray(np.cumulative_sum(sizes, include_initial=True), items)
    sets = np.zeros((30, 9000), bool)
    sets[np.repeat(np.arange(30), sizes), items] = True
    starts, items = append_unions(lists, groups, 9000)
    matrix = csr_array((np.ones(len(items), bool), items, starts))
    assert matrix.has_canonical_format
    assert np.array_equal(matrix.toarray(), np.vstack([sets, sets[groups].any(axis=1)]))


def test_words_of_one_table_or_one_record_are_less_shareable():
    corpus = build_corpus(
        {"title": ["kettle sale", "kettle sale x1", "toaster sale", "toaster sale"]},
        {"title": ["kettle", "kettle", "mixer", "toaster"]},
    )
    words, shareable = corpus.tokens["word"], corpus.tokens["shareable word"]
    shares = dict(zip(words.vocabulary, shareable.idf / words.idf, strict=True))
    assert shares["kettle"] > shares["toaster"] > shares["x1"] > shares["sale"]

    later = Corpus(corpus.fields, [(0, Table({"title": ["kettle unseen"]}))], corpus)
    assert later.tokens["shareable word"].idf.tolist() == [shareable.idf[words.ids["kettle"]], 0.1]
