"""Record views: the text and the tokens by which an index compares records."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from battleship.linkage.corpus import BLANK, NON_TEXT_KINDS, Corpus
from battleship.linkage.fields import FieldKind
from battleship.linkage.measures.sets import SOUNDEX_TOKENIZER, compute_cosine
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import TokenizerName
from battleship.linkage.text.token_sets import TokenSets, build_token_sets, compute_idf

MAX_COLUMN_VIEWS = 3
_PHONETIC = "phonetic"
_SAMPLED_PAIR_COUNT = 2000


@dataclass(frozen=True)
class RecordView:
    # All of these find the shortlist, and the last one ranks it. Words identify a record whose
    # trigrams are all frequent. Trigrams tolerate typos.
    tokenizers: tuple[str, ...] = (TokenizerName.WORD, TokenizerName.TRIGRAM)
    # None for the whole record.
    field_index: int | None = None
    # Scores are divided by the target's norm to this power. Below 1, long texts rank higher.
    norm_exponent: float = 1.0

    def get_text_ids(self, corpus: Corpus) -> NDArray[np.int64]:
        if self.field_index is None:
            return corpus.record_text_ids
        return corpus.cells[:, self.field_index]

    def build_token_sets(self, corpus: Corpus) -> list[TokenSets]:
        return [
            _build_phonetic_sets(corpus) if name == _PHONETIC else corpus.tokens[name]
            for name in self.tokenizers
        ]


RECORD_VIEW = RecordView()
WORD_VIEW = RecordView((TokenizerName.WORD,), norm_exponent=0.5)
PHONETIC_VIEW = RecordView((_PHONETIC,))
# The learned retriever, which ranks by the fields' transliteration models instead of tokens.
TRANSLITERATION_VIEW = RecordView(())


def select_views(corpus: Corpus, neighbours: Pairs) -> list[RecordView]:
    """Return the views that complement RECORD_VIEW, in which `neighbours` were found."""
    text_fields = [
        index
        for index, field in enumerate(corpus.fields)
        if field.kind not in (*NON_TEXT_KINDS, FieldKind.ROW_NUMBER)
    ]
    sample = neighbours[:: len(neighbours) // _SAMPLED_PAIR_COUNT + 1]
    # The view of an only column would equal RECORD_VIEW.
    scores = {
        index: _compute_identifying_power(corpus, index, sample)
        for index in text_fields
        if corpus.fields[index].is_comparable and len(text_fields) > 1
    }
    columns = [
        RecordView(field_index=index)
        for index in sorted(scores, key=lambda index: -scores[index])[:MAX_COLUMN_VIEWS]
        if scores[index] > 0
    ]
    has_two_scripts = any(field.traits.transliteration for field in corpus.fields)
    return [WORD_VIEW, *columns, PHONETIC_VIEW, *[TRANSLITERATION_VIEW] * has_two_scripts]


def _compute_identifying_power(corpus: Corpus, field_index: int, neighbours: Pairs) -> float:
    """Return the entropy of a field's values times their total similarity among `neighbours`."""
    value_ids = corpus.cells[:, field_index]
    counts = np.bincount(value_ids[value_ids != BLANK])
    shares = counts[counts > 0] / counts.sum()
    similarities = compute_cosine(corpus.tokens[TokenizerName.TRIGRAM], value_ids[neighbours])
    return float(-shares @ np.log(shares) * np.nansum(similarities))


def _build_phonetic_sets(corpus: Corpus) -> TokenSets:
    """Map the word sets to Soundex codes, which encodes each distinct word only once."""
    words = corpus.tokens[TokenizerName.WORD]
    codes = build_token_sets(words.vocabulary, SOUNDEX_TOKENIZER)
    matrix = csr_array(words.matrix @ codes.matrix)
    record_codes = matrix[corpus.record_text_ids].indices
    frequencies = np.bincount(record_codes, minlength=len(codes.vocabulary))
    return TokenSets(matrix, codes.vocabulary, compute_idf(frequencies, len(corpus)))
