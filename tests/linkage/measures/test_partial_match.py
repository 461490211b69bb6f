import random

import numpy as np
from rapidfuzz import fuzz

from battleship.linkage.measures.partial_match import compute_partial_matches
from battleship.linkage.text.token_sets import MAX_CODE_LENGTH
from battleship.linkage.text.tokenizers import encode_code_points, narrow_to_bytes


def test_partial_matches_equal_rapidfuzz():
    generator = random.Random(0)

    def draw_texts(alphabet, sizes):
        return [
            "".join(generator.choices(alphabet, k=generator.choice(sizes))) for _ in range(4000)
        ]

    codes = draw_texts("ab12", [*range(1, 9), 17, MAX_CODE_LENGTH])
    texts = draw_texts("ab12xy王", [*range(9), 17, MAX_CODE_LENGTH, 70, 300])
    code_bytes, text_bytes = (narrow_to_bytes(*encode_code_points(t)) for t in (codes, texts))
    ids = np.arange(len(codes))
    actual = compute_partial_matches(code_bytes, ids.astype(np.int32), text_bytes, ids)
    np.testing.assert_allclose(100 * actual, list(map(fuzz.partial_ratio, codes, texts)), 1e-6)
