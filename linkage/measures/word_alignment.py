"""Align the words of two texts, allowing for typos, abbreviations, acronyms and joined words.

Each word gets a credit from 0 to 1 for how well the other text explains it. Designators, such as
the B of Flat B, are also checked for conflicts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.kernels import compile_without_allocation, prefetch, prefetch_pairs
from battleship.linkage.measures.fuzzy_overlap import (
    ABBREVIATION_SIMILARITY,
    compute_word_similarity,
    saturate,
    summarize_coverage,
)
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import AlignmentMeasure
from battleship.linkage.text.designators import (
    FIRST_UNIT,
    MAX_NUMBER_VALUE,
    NUMBER_OR_LETTER,
    PLAIN_WORD,
    SERIES_NAME,
)
from battleship.linkage.text.token_sets import TokenSets

# Comparing all unshared words is quadratic. Only two long texts exceed these limits.
MAX_WORD_COMPARISONS, MIN_COMPARED_WORDS = 2304, 48
MAX_DESIGNATORS = 16
MAX_ACRONYM_LENGTH = 6
# An acronym may omit words of up to this length, such as `of` and `and`.
MAX_OMITTED_LENGTH = 3
# Designators of up to this length are equal or different: `12` does not abbreviate `120`.
MAX_SHORT_LENGTH = 3
# From this length on, two words that differ by two edits are spellings of one word.
MIN_TWO_EDIT_LENGTH, TWO_EDIT_SIMILARITY = 7, 0.5
# Quantities in different units are equal within this relative difference: 1 lb is 454 g.
ROUNDING_TOLERANCE = 0.003
# In the leading coverage, the word at this index has half of the first word's weight.
HALF_WEIGHT_INDEX = 3

_VOWEL_MASK = sum(1 << ord(vowel) - ord("a") for vowel in "aeiou")

# The kernel's results for each side of a pair. Weights are sums of idf.
(
    _COVERED,
    _UNCOVERED,
    _MAX_UNCOVERED_IDF,
    _LEADING_COVERAGE,
    _PHRASE_WEIGHT,
    _SQUARED_WEIGHT,
    _REPEATED_SQUARED_WEIGHT,
    _FIRST_WORD_CREDIT,
    _CONFLICT_CLASS,
    _HAS_SERIES_OMISSION,
    # The coverage of the words other than the conflicting designators.
    _DESIGNATOR_CONTEXT,
    # The coverage of the words other than the rarest uncovered plain word.
    _SUBSTITUTION_CONTEXT,
    # The idf of that word, relative to that of the rarest covered plain word.
    _SUBSTITUTION_IDF,
) = range(_RESULT_COUNT := 13)


class _Vocabulary(NamedTuple):
    """Each array has a row per word id."""

    idf: NDArray[np.float64]
    letters: NDArray[np.uint32]
    lengths: NDArray[np.int64]
    classes: NDArray[np.int8]
    values: NDArray[np.float32]
    is_series_label: NDArray[np.bool_]
    is_edition_name: NDArray[np.bool_]


class _Alignment(NamedTuple):
    """The kernel's state for one pair. Most arrays have a row per side."""

    sizes: NDArray[np.int64]
    # By a word's index in its text.
    words: NDArray[np.uint32]
    credits: NDArray[np.float64]
    is_conflicting: NDArray[np.bool_]
    # By word id and side: the last pair in which the side had the word, and its first index there.
    last_pair: NDArray[np.int32]
    first_index: NDArray[np.uint32]
    # Lists of indices in the text, and their lengths.
    unshared: NDArray[np.uint32]
    unshared_counts: NDArray[np.int64]
    designators: NDArray[np.uint32]
    designator_counts: NDArray[np.int64]
    # The first and last letter of each word of `unshared`.
    first_letters: NDArray[np.uint32]
    last_letters: NDArray[np.uint32]


def compute_alignment_measures(words: TokenSets, pairs: Pairs) -> dict[str, NDArray[np.float32]]:
    """Return the measures of text `pairs` by name, with NaN where a side has no words.

    Conflict measures start at 0.5, which is no evidence, and reach 1.5.
    """
    assert words.sequences is not None
    starts, ids = words.sequences
    pairs = np.ascontiguousarray(pairs)
    results = np.full((len(pairs), 2, _RESULT_COUNT), np.nan, dtype=np.float32)
    letters, lengths = words.prefix_code_points
    vocabulary = _Vocabulary(words.idf, letters, lengths, *words.word_classes)
    max_size = int((starts[pairs + 1] - starts[pairs]).max(initial=0))
    _align_pairs(starts, ids, vocabulary, pairs, _allocate(max_size, len(words.idf)), results)
    sums = np.ascontiguousarray(results.T)
    # A difference decides as far as all other words agree.
    context = _rescale(np.minimum(*sums[_DESIGNATOR_CONTEXT]), 0.6, 0.9)
    substitution = _rescale(np.minimum(*sums[_SUBSTITUTION_CONTEXT]), 0.8, 0.95)
    substitution *= _rescale(np.minimum(*sums[_SUBSTITUTION_IDF]), 0.5, 0.9)
    repetition = np.add(*sums[_REPEATED_SQUARED_WEIGHT]) / np.minimum(*sums[_SQUARED_WEIGHT])
    phrase_coverage = sums[_PHRASE_WEIGHT] / (sums[_COVERED] + sums[_UNCOVERED])
    conflict_class = sums[_CONFLICT_CLASS, 0]
    return summarize_coverage(sums[_COVERED], sums[_UNCOVERED], sums[_MAX_UNCOVERED_IDF]) | {
        AlignmentMeasure.MIN_LEADING_COVERAGE: np.minimum(*sums[_LEADING_COVERAGE]),
        AlignmentMeasure.MAX_LEADING_COVERAGE: np.maximum(*sums[_LEADING_COVERAGE]),
        AlignmentMeasure.PHRASE_COVERAGE: np.maximum(*phrase_coverage),
        AlignmentMeasure.REPETITION: 0.5 + saturate(repetition),
        AlignmentMeasure.FIRST_WORD_CONFLICT: 1.5 - np.ceil(np.maximum(*sums[_FIRST_WORD_CREDIT])),
        AlignmentMeasure.DESIGNATOR_CONFLICT: 0.5 + (conflict_class >= NUMBER_OR_LETTER) * context,
        AlignmentMeasure.SERIES_CONFLICT: 0.5 + (conflict_class >= SERIES_NAME) * context,
        AlignmentMeasure.SERIES_OMISSION: 0.5 + np.maximum(*sums[_HAS_SERIES_OMISSION]) * context,
        AlignmentMeasure.WORD_SUBSTITUTION: 0.5 + substitution,
    }


def _rescale(values: NDArray[np.float32], low: float, high: float) -> NDArray[np.float32]:
    """Map `low` to 0 and `high` to 1, and clip to that range."""
    return ((values - low) / (high - low)).clip(0, 1)


def _allocate(max_size: int, vocabulary_size: int) -> _Alignment:
    by_index, by_id = (2, max_size), (vocabulary_size, 2)
    return _Alignment(
        sizes=np.empty(2, np.int64),
        words=np.empty(by_index, np.uint32),
        credits=np.empty(by_index),
        is_conflicting=np.empty(by_index, np.bool_),
        last_pair=np.full(by_id, -1, np.int32),
        first_index=np.empty(by_id, np.uint32),
        unshared=np.empty(by_index, np.uint32),
        unshared_counts=np.empty(2, np.int64),
        designators=np.empty((2, MAX_DESIGNATORS), np.uint32),
        designator_counts=np.empty(2, np.int64),
        first_letters=np.empty(by_index, np.uint32),
        last_letters=np.empty(by_index, np.uint32),
    )


@compile_without_allocation  # type: ignore[untyped-decorator]
def _align_pairs(
    starts: NDArray[np.int64],
    ids: NDArray[np.uint32],
    vocabulary: _Vocabulary,
    pairs: Pairs,
    state: _Alignment,
    results: NDArray[np.float32],
) -> None:
    for pair in range(len(pairs)):
        prefetch_pairs(starts, ids, pairs, pair)
        for text in pairs[min(pair + 1, len(pairs) - 1)]:
            for word in ids[starts[text] : starts[text + 1]]:
                prefetch(vocabulary.idf, word)
                prefetch(vocabulary.lengths, word)
                prefetch(vocabulary.letters, word * vocabulary.letters.shape[1])
                prefetch(state.last_pair, 2 * word)
                prefetch(state.first_index, 2 * word)
        for side in range(2):
            start = starts[pairs[pair, side]]
            state.sizes[side] = starts[pairs[pair, side] + 1] - start
            for index in range(state.sizes[side] - 1, -1, -1):
                word = state.words[side, index] = ids[start + index]
                state.last_pair[word, side], state.first_index[word, side] = pair, index
        if state.sizes[0] == 0 or state.sizes[1] == 0:
            continue
        for side in range(2):
            _credit_shared_words(vocabulary, state, pair, side)
        _credit_similar_words(vocabulary, state)
        conflict_class = _align_designators(vocabulary, state)
        for side in range(2):
            results[pair, side, _HAS_SERIES_OMISSION] = (
                conflict_class == PLAIN_WORD and _mark_series_omissions(vocabulary, state, side)
            )
            _sum_credits(vocabulary, state, pair, side, results[pair, side])
            results[pair, side, _CONFLICT_CLASS] = conflict_class


@compile_without_allocation  # type: ignore[untyped-decorator]
def _credit_shared_words(vocabulary: _Vocabulary, state: _Alignment, pair: int, side: int) -> None:
    """Also list the unshared words and the designators of `side`."""
    unshared_count = designator_count = 0
    for index in range(state.sizes[side]):
        word = state.words[side, index]
        is_shared = state.last_pair[word, 1 - side] == pair
        state.credits[side, index], state.is_conflicting[side, index] = is_shared, False
        if not is_shared and state.first_index[word, side] == index:
            last = max(vocabulary.lengths[word], 1) - 1
            state.unshared[side, unshared_count] = index
            state.first_letters[side, unshared_count] = vocabulary.letters[word, 0]
            state.last_letters[side, unshared_count] = vocabulary.letters[word, last]
            unshared_count += 1
        if vocabulary.classes[word] != PLAIN_WORD and designator_count < MAX_DESIGNATORS:
            state.designators[side, designator_count] = index
            designator_count += 1
    state.unshared_counts[side], state.designator_counts[side] = unshared_count, designator_count


@compile_without_allocation  # type: ignore[untyped-decorator]
def _credit_similar_words(vocabulary: _Vocabulary, state: _Alignment) -> None:
    left_count, right_count = state.unshared_counts[0], state.unshared_counts[1]
    left_limit = max(MIN_COMPARED_WORDS, MAX_WORD_COMPARISONS // max(right_count, 1))
    right_limit = max(MIN_COMPARED_WORDS, MAX_WORD_COMPARISONS // max(left_count, 1))
    for i in range(min(left_count, left_limit)):
        first, last = state.first_letters[0, i], state.last_letters[0, i]
        for j in range(min(right_count, right_limit)):
            other_first, other_last = state.first_letters[1, j], state.last_letters[1, j]
            # Similar words share their first or last letter, unless those two are transposed.
            is_transposed = (first == other_last) & (last == other_first)
            if not ((first == other_first) | (last == other_last) | is_transposed):
                continue
            left, right = np.int64(state.unshared[0, i]), np.int64(state.unshared[1, j])
            credit = _compute_credit(vocabulary, state.words[0, left], state.words[1, right])
            state.credits[0, left] = max(state.credits[0, left], credit)
            state.credits[1, right] = max(state.credits[1, right], credit)
            if first == other_first:
                _credit_word_run(vocabulary, state, 0, left, right)
                _credit_word_run(vocabulary, state, 1, right, left)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _compute_credit(vocabulary: _Vocabulary, left: int, right: int) -> float:
    """Return how well two different words explain each other."""
    letters, lengths, classes = vocabulary.letters, vocabulary.lengths, vocabulary.classes
    short, long = (left, right) if lengths[left] < lengths[right] else (right, left)
    are_designators = classes[left] != PLAIN_WORD and classes[right] != PLAIN_WORD
    if are_designators and lengths[short] <= MAX_SHORT_LENGTH:
        # `16` against `16ft`.
        lacks_unit = classes[long] >= FIRST_UNIT and letters[long, lengths[short]] >= ord("a")
        for index in range(lengths[short]):
            lacks_unit &= letters[short, index] == letters[long, index]
        return ABBREVIATION_SIMILARITY if lacks_unit else 0.0
    credit: float = compute_word_similarity(letters, lengths, left, right)
    is_long = lengths[long] >= MIN_TWO_EDIT_LENGTH and lengths[long] - lengths[short] <= 2
    if (
        is_long
        and not (credit or are_designators)
        and _is_within_two_edits(vocabulary, short, long)
    ):
        return TWO_EDIT_SIMILARITY
    is_much_shorter = 3 * lengths[short] <= 2 * lengths[long] + 1
    if credit or are_designators or letters[left, 0] != letters[right, 0] or not is_much_shorter:
        return credit
    # A contraction omits the vowels, as `mfg` does, or keeps the last letter, as `dept` does.
    matched_count, has_vowel = 1, False
    for index in range(1, lengths[long]):
        if matched_count < lengths[short] and letters[long, index] == letters[short, matched_count]:
            offset = np.int64(letters[short, matched_count]) - ord("a")
            has_vowel |= bool(0 <= offset < 26 and (_VOWEL_MASK >> offset) & 1)
            matched_count += 1
    keeps_end = letters[short, lengths[short] - 1] == letters[long, lengths[long] - 1]
    is_contraction = matched_count == lengths[short] and (keeps_end or not has_vowel)
    return ABBREVIATION_SIMILARITY if is_contraction else 0.0


@compile_without_allocation  # type: ignore[untyped-decorator]
def _is_within_two_edits(vocabulary: _Vocabulary, short: int, long: int) -> bool:
    """Return whether the words have a common subsequence that lacks two letters of `long`."""
    letters, lengths = vocabulary.letters, vocabulary.lengths
    # The bit-parallel algorithm for the longest common subsequence: a cleared bit is a match.
    row = full_mask = (1 << np.int64(lengths[long])) - 1
    for index in range(lengths[short]):
        matches = np.int64(0)
        for bit in range(max(index - 2, 0), min(index + 3, lengths[long])):
            matches |= np.int64(letters[long, bit] == letters[short, index]) << bit
        row = ((row + (row & matches)) | (row & ~matches)) & full_mask
    row &= row - 1
    return bool(row & (row - 1) == 0)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _credit_word_run(
    vocabulary: _Vocabulary, state: _Alignment, side: int, index: int, start: int
) -> None:
    """Credit word `index` if it joins the other side's words from `start`, or is their acronym."""
    letters, lengths = vocabulary.letters, vocabulary.lengths
    word, other_side = state.words[side, index], 1 - side
    length, credit = lengths[word], 1.0
    matched_count, stop = 0, start
    while 0 <= matched_count < length and stop < state.sizes[other_side]:
        part = state.words[other_side, stop]
        for offset in range(lengths[part]):
            if matched_count == length or letters[word, matched_count] != letters[part, offset]:
                matched_count = -1
                break
            matched_count += 1
        stop += 1
    if matched_count != length and length <= MAX_ACRONYM_LENGTH and letters[word, 0] >= ord("a"):
        matched_count, stop, credit = 0, start, ABBREVIATION_SIMILARITY
        while matched_count < length and stop < min(state.sizes[other_side], start + 2 * length):
            part = state.words[other_side, stop]
            if letters[part, 0] == letters[word, matched_count]:
                matched_count += 1
            elif lengths[part] > MAX_OMITTED_LENGTH:
                break
            stop += 1
    if matched_count == length and stop > start + 1:
        state.credits[side, index] = max(state.credits[side, index], credit)
        for covered in range(start, stop):
            state.credits[other_side, covered] = max(state.credits[other_side, covered], credit)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _align_designators(vocabulary: _Vocabulary, state: _Alignment) -> int:
    """Credit the designators of equal value, and return the highest class that has a conflict."""
    for i in range(state.designator_counts[0]):
        for j in range(state.designator_counts[1]):
            left, right = state.designators[0, i], state.designators[1, j]
            if _has_equal_value(vocabulary, state.words[0, left], state.words[1, right]):
                state.credits[0, left] = state.credits[1, right] = 1
    conflict_class = PLAIN_WORD
    for i in range(state.designator_counts[0]):
        for j in range(state.designator_counts[1]):
            left, right = np.int64(state.designators[0, i]), np.int64(state.designators[1, j])
            if _is_conflict(vocabulary, state, left, right):
                state.is_conflicting[0, left] = state.is_conflicting[1, right] = True
                conflict_class = max(conflict_class, vocabulary.classes[state.words[0, left]])
                conflict_class = max(conflict_class, vocabulary.classes[state.words[1, right]])
                if min(left, right) == 0:
                    continue
                if state.words[0, left - 1] == state.words[1, right - 1]:
                    is_series = vocabulary.is_series_label[state.words[0, left - 1]]
                    conflict_class = max(conflict_class, SERIES_NAME * is_series)
                elif max(state.credits[0, left - 1], state.credits[1, right - 1]) == 0:
                    # Two labels for one attribute, as in `Flat 6` against `Apartment 7`.
                    state.is_conflicting[0, left - 1] = state.is_conflicting[1, right - 1] = True
    return conflict_class


@compile_without_allocation  # type: ignore[untyped-decorator]
def _mark_series_omissions(vocabulary: _Vocabulary, state: _Alignment, side: int) -> bool:
    """Mark the series members that only `side` names, as in `Fund II`. Return whether it has any.

    A first word is skipped: it is a given name in `Max Lee`, and a title in `Senior Engineer`.
    """
    has_omission = False
    for unshared_index in range(state.unshared_counts[side]):
        index = np.int64(state.unshared[side, unshared_index])
        if index == 0 or state.credits[side, index]:
            continue
        word = state.words[side, index]
        has_label = vocabulary.is_series_label[state.words[side, index - 1]]
        has_label &= vocabulary.values[word] < MAX_NUMBER_VALUE
        has_label &= vocabulary.classes[word] < FIRST_UNIT
        if has_label or vocabulary.classes[word] == SERIES_NAME or vocabulary.is_edition_name[word]:
            state.is_conflicting[side, index] = has_omission = True
            state.is_conflicting[side, index - 1] |= has_label
    return has_omission


@compile_without_allocation  # type: ignore[untyped-decorator]
def _has_equal_value(vocabulary: _Vocabulary, left: int, right: int) -> bool:
    classes, values = vocabulary.classes, vocabulary.values
    if max(classes[left], classes[right]) < FIRST_UNIT:
        return bool(left == right or values[left] == values[right])
    tolerance = ROUNDING_TOLERANCE * max(values[left], values[right])
    return bool(classes[left] == classes[right] and abs(values[left] - values[right]) <= tolerance)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _is_conflict(vocabulary: _Vocabulary, state: _Alignment, left: int, right: int) -> bool:
    """Return whether the designators at these indices are different values of one attribute."""
    classes, lengths, words = vocabulary.classes, vocabulary.lengths, state.words
    left_word, right_word = words[0, left], words[1, right]
    if _has_equal_value(vocabulary, left_word, right_word):
        return False
    is_uncovered = max(state.credits[0, left], state.credits[1, right]) < 1
    if max(classes[left_word], classes[right_word]) >= FIRST_UNIT:
        return bool(is_uncovered and classes[left_word] == classes[right_word])
    letters, values = vocabulary.letters, vocabulary.values
    # An initial is compatible with two initials: `j` against `jr`, but not `i` against `ii`.
    is_initial = min(lengths[left_word], lengths[right_word]) == 1
    is_initial &= letters[left_word, 0] == letters[right_word, 0] >= ord("a")
    if is_initial and not values[left_word] + values[right_word] < MAX_NUMBER_VALUE:
        return False
    has_same_previous = left > 0 and right > 0 and words[0, left - 1] == words[1, right - 1]
    if left + 1 < state.sizes[0] and right + 1 < state.sizes[1]:
        has_same_next = words[0, left + 1] == words[1, right + 1]
    else:
        has_same_next = left + 1 == state.sizes[0] and right + 1 == state.sizes[1]
    is_replaced = is_uncovered and (has_same_previous or has_same_next)
    has_values = not np.isnan(values[left_word] + values[right_word])
    if has_values or max(lengths[left_word], lengths[right_word]) <= MAX_SHORT_LENGTH:
        # In `Flat 1, 1 Mill Road` against `Flat 2, 1 Mill Road`, the house number covers the flat.
        has_same_label = has_same_previous and classes[words[0, left - 1]] == PLAIN_WORD
        # A letter that the other text has elsewhere is an initial in a list of names.
        has_same_label &= max(letters[left_word, 0], letters[right_word, 0]) < ord("a")
        # `Flat 2A` against `Flat 2 A` is no conflict.
        is_joined = letters[left_word, 0] == letters[right_word, 0]
        is_joined &= min(state.credits[0, left], state.credits[1, right]) == 1
        return bool(is_replaced or (has_same_label and left == right and not is_joined))
    # Two shops' stock codes for one product differ, but seldom have the same format.
    has_same_start = letters[left_word, 0] == letters[right_word, 0]
    return bool(is_replaced and has_same_start and lengths[left_word] == lengths[right_word])


@compile_without_allocation  # type: ignore[untyped-decorator]
def _sum_credits(
    vocabulary: _Vocabulary, state: _Alignment, pair: int, side: int, out: NDArray[np.float32]
) -> None:
    total = covered = leading = leading_covered = context = context_covered = 0.0
    phrase = squared = repeated = max_uncovered = max_plain_uncovered = max_plain_covered = 0.0
    plain_covered_count = 0
    for index in range(state.sizes[side]):
        word = state.words[side, index]
        weight, credit = vocabulary.idf[word], state.credits[side, state.first_index[word, side]]
        if state.first_index[word, side] != index:
            repeated += weight * weight * credit
            continue
        total, covered, squared = total + weight, covered + weight * credit, squared + weight**2
        leading_weight = weight / (1 + (index / HALF_WEIGHT_INDEX) ** 2)
        leading += leading_weight
        leading_covered += leading_weight * credit
        if not state.is_conflicting[side, index]:
            context, context_covered = context + weight, context_covered + weight * credit
        is_plain = vocabulary.classes[word] == PLAIN_WORD
        if credit == 0:
            max_uncovered = max(max_uncovered, weight)
            max_plain_uncovered = max(max_plain_uncovered, weight * is_plain)
            continue
        max_plain_covered = max(max_plain_covered, weight * is_plain)
        plain_covered_count += is_plain
        if state.last_pair[word, 1 - side] == pair:
            phrase += weight * _has_same_neighbour(state, side, index)
    out[_COVERED], out[_UNCOVERED] = covered, total - covered
    out[_MAX_UNCOVERED_IDF], out[_LEADING_COVERAGE] = max_uncovered, leading_covered / leading
    out[_PHRASE_WEIGHT], out[_FIRST_WORD_CREDIT] = phrase, state.credits[side, 0]
    out[_SQUARED_WEIGHT], out[_REPEATED_SQUARED_WEIGHT] = squared, repeated
    # A bare number, such as a phone number, has typos. One shared word is too little context.
    out[_DESIGNATOR_CONTEXT] = context_covered / context if plain_covered_count and context else 0
    has_context = plain_covered_count > 1
    out[_SUBSTITUTION_CONTEXT] = covered / (total - max_plain_uncovered) if has_context else 0
    out[_SUBSTITUTION_IDF] = max_plain_uncovered / max_plain_covered if has_context else 0


@compile_without_allocation  # type: ignore[untyped-decorator]
def _has_same_neighbour(state: _Alignment, side: int, index: int) -> bool:
    """Return whether the shared word at `index` has an equal neighbour on the other side."""
    words, other_side = state.words, 1 - side
    other_index = np.int64(state.first_index[words[side, index], other_side])
    has_previous = index > 0 and other_index > 0
    if has_previous and words[side, index - 1] == words[other_side, other_index - 1]:
        return True
    has_next = index + 1 < state.sizes[side] and other_index + 1 < state.sizes[other_side]
    return bool(has_next and words[side, index + 1] == words[other_side, other_index + 1])
