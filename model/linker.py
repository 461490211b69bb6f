"""The entry point of the package: builds candidates from tables, and models from labels."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.blocking import block
from battleship.linkage.blocking.planner import RetrievalPlanner
from battleship.linkage.blocking.view_indexes import ViewIndexes
from battleship.linkage.comparisons import check_measurable
from battleship.linkage.corpus import Corpus, TextEncoder
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.evaluation.estimation import QualityEstimator
from battleship.linkage.fields import Field, align_fields
from battleship.linkage.options import DEFAULT_OPTIONS, Options
from battleship.linkage.options.rules import RuleOptions
from battleship.linkage.pairs import NO_PAIRS, make_aligned_pairs
from battleship.linkage.preparation.fields import add_implied_comparisons, prepare_fields
from battleship.linkage.preparation.surrogate_keys import ignore_surrogate_keys
from battleship.linkage.preparation.traits import infer_traits
from battleship.linkage.records import Labels, Pairs, Table
from battleship.linkage.rules.vetoes import Vetoes
from battleship.linkage.text.text_column import TextColumn
from battleship.linkage.text.transliteration import encode_texts, fit_transliteration
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.incremental.blocking import OverlayRetriever, block_edited_records
from battleship.model.incremental.edit_overlay import EditOverlay
from battleship.model.incremental.overlay_pairs import OverlayPairs
from battleship.model.initialization import fit_initial_matcher
from battleship.model.matchers.base import Matcher
from battleship.model.matchers.factory import create_matcher
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.resolution import Resolution
from battleship.model.retrieval import CandidateRetriever
from battleship.model.serialization.model_file import WarmStartWeights
from battleship.model.serialization.warm_start import create_warm_start_matcher
from battleship.model.training.adaptive_retrieval import AdaptiveRetrieval
from battleship.model.training.blocking_probe import BlockingProbe
from battleship.model.training.candidate_set import (
    CandidateSet,
    build_identifier_examples,
    exclude_identifier,
)
from battleship.model.training.fast_model import FastModel
from battleship.model.training.quality_estimation import (
    estimate_model_quality,
    estimate_rule_quality,
)
from battleship.model.training.training_run import TrainingRun


class Linker:
    """Holds everything that depends on the tables and not on labels.

    One table is deduplicated; several are linked with each other. `pairs` replaces the candidates.
    `warm_start` has an earlier session's weights, which replace the prior mean.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        *,
        seed: int = 0,
        pairs: Pairs | None = None,
        options: Options = DEFAULT_OPTIONS,
        encode: TextEncoder | None = None,
        warm_start: WarmStartWeights | None = None,
        on_stage: Callable[[str], None] = lambda stage: None,
    ) -> None:
        self._seed = seed
        on_stage("normalising")
        tables = [
            Table({name: TextColumn.from_texts(cells) for name, cells in table.columns.items()})
            for table in tables
        ]
        inferred = align_fields(tables, options.alignment)
        inferred = ignore_surrogate_keys(inferred, tables, options.named_columns)
        aligned = prepare_fields(inferred, tables, options.preparation)
        rules = options.rules
        self.fields: Sequence[Field] = infer_traits(
            exclude_identifier(aligned, rules), tables, options
        )
        vetoes = Vetoes(rules.vetoes, aligned, tables, encode)
        configured = options.comparisons
        comparisons = (
            configured
            if rules.only_comparisons
            else add_implied_comparisons(configured, self.fields)
        )
        corpus = Corpus(
            self.fields, list(enumerate(tables)), comparisons=comparisons, encode=encode
        )
        check_measurable(corpus, [*configured, *rules.manual_comparisons])
        on_stage("blocking")
        duplicates = ExactDuplicates(corpus)
        # The first step runs in Python, and the second mostly without the GIL.
        with ThreadPoolExecutor(1) as executor:
            executor.submit(corpus.fill_caches)
            blocked = RecordPairs(corpus, block(corpus, duplicates, options.blocking))
        indexes, retrieval = ViewIndexes(corpus, duplicates), None
        if not options.blocking.blockers:
            retrieval = AdaptiveRetrieval(corpus, RetrievalPlanner(indexes, blocked.pairs))
            blocked = retrieval.initial
        candidates = blocked if pairs is None else RecordPairs(corpus, pairs)
        on_stage("comparing")
        self.tables, self._aligned_fields = tables, aligned
        self.retriever: CandidateRetriever | OverlayRetriever = CandidateRetriever(
            indexes, retrieval.planner.views if retrieval else ()
        )
        prior_matcher = FastMatcher.from_prior(corpus)
        candidate_set = CandidateSet(
            corpus, duplicates, blocked, candidates, options, vetoes, None, prior_matcher
        )
        prior_matcher = (
            create_warm_start_matcher(warm_start, corpus)
            if warm_start
            else fit_initial_matcher(candidate_set, seed)
        )
        self._set_candidates(
            replace(candidate_set, prior_matcher=prior_matcher, retrieval=retrieval)
        )
        self._matcher = create_matcher(prior_matcher, corpus, rules, seed)

    def apply_edits(self, edits: Sequence[Mapping[int, Sequence[str]]]) -> Self:
        """Return a linker for the tables with `edits`: each table's new values by row.

        Rows past a table's end are appended. Fields and token statistics stay the same, so only the
        edited records are blocked and compared. This linker must not itself be a result of
        `apply_edits`.
        """
        assert isinstance(self.retriever, CandidateRetriever)
        candidate_set, linker = self._candidate_set, copy(self)
        overlay = EditOverlay(candidate_set.corpus, candidate_set.duplicates, self.tables, edits)
        linker.tables, linker.retriever = overlay.tables, OverlayRetriever(self.retriever, overlay)
        duplicates, pairs = block_edited_records(
            overlay, linker.retriever, candidate_set.blocked.pairs
        )
        candidates = blocked = OverlayPairs(
            candidate_set.corpus, pairs, overlay=overlay, base_pairs=candidate_set.blocked
        )
        if candidate_set.candidates is not candidate_set.blocked:
            explicit_pairs = overlay.current_position_of[candidate_set.candidates.pairs]
            candidates = OverlayPairs(
                candidate_set.corpus,
                explicit_pairs,
                overlay=overlay,
                base_pairs=candidate_set.candidates,
            )
        vetoes = Vetoes(
            candidate_set.options.rules.vetoes,
            self._aligned_fields,
            overlay.tables,
            candidate_set.corpus.encode,
        )
        candidate_set = replace(
            candidate_set,
            duplicates=duplicates,
            blocked=blocked,
            candidates=candidates,
            vetoes=vetoes,
        )
        linker._set_candidates(replace(candidate_set, overlay=overlay))
        return linker

    def _set_candidates(self, candidate_set: CandidateSet) -> None:
        # Compute the features now, so that the first training is as fast as later ones.
        for pairs in (candidate_set.blocked, candidate_set.candidates):
            pairs.map_parts(lambda part: part.features.is_identical)
        rules = candidate_set.options.rules
        identifier_examples = build_identifier_examples(
            self._aligned_fields, rules, self.tables, candidate_set, self._seed
        )
        self._candidate_set = replace(candidate_set, identifier_examples=identifier_examples)
        # Every model's `candidates` include these.
        self.candidates: Pairs = candidate_set.candidates.pairs
        self._probe = BlockingProbe(self.retriever, self.tables, self._candidate_set, self._seed)
        self._last_training: TrainingRun | None = None

    def train(self, labels: Labels, weak_labels: Labels | None = None) -> FastModel:
        """Train a model on any `labels`: none, one class only, or pairs outside the candidates.

        Without `weak_labels`, it generates pseudo-labels from context.
        """
        training = TrainingRun(self._candidate_set, self._matcher, labels, weak_labels, self._seed)
        if weak_labels is None and not self._candidate_set.options.rules.has_manual_rules:
            self._last_training = training
        return training.build_model()

    def predict_out_of_fold(self, labels: Labels) -> NDArray[np.float64]:
        """Return each labeled pair's probability under a model trained without that label."""
        return (
            self._get_training_run(labels).predict_out_of_fold()
            if len(labels.pairs)
            else np.empty(0)
        )

    def estimate_quality(
        self, resolution: Resolution, out_of_fold_scores: NDArray[np.float64], audited_pairs: Pairs
    ) -> QualityEstimator:
        """Estimate the precision and recall of `resolution`.

        `out_of_fold_scores` align with its labels, of which `audited_pairs` were drawn at random.
        """
        if not self._candidate_set.options.rules.has_manual_rules:
            return estimate_model_quality(
                resolution, out_of_fold_scores, audited_pairs, self._probe, self._seed
            )
        reference_model = self._get_training_run(resolution.labels).build_model()
        return estimate_rule_quality(
            resolution, reference_model, out_of_fold_scores, audited_pairs, self._probe, self._seed
        )

    def compute_record_similarities(self, pairs: Pairs) -> NDArray[np.float32]:
        """Return the mean whole-record similarity of `pairs`, which is independent of labels."""
        record_group = self._candidate_set.select_pairs(pairs).features.groups[0]
        means = record_group.values.mean(axis=1, dtype=np.float32)
        return np.asarray(means[record_group.rows] / record_group.scale)

    def is_vetoed(
        self, first: Table, second: Table, table_indices: tuple[int, int]
    ) -> NDArray[np.bool_]:
        """Return whether a veto applies to row i of `first` and row i of `second`, for each i."""
        vetoes = self._candidate_set.vetoes.bind_records(first, second, table_indices)
        return vetoes.is_vetoed(make_aligned_pairs(len(first)))

    def load_model(self, saved: bytes) -> FastModel:
        """Restore the result of `FastModel.save` for the same tables."""
        return FastModel.load(self._candidate_set, self._matcher, saved)

    def _get_training_run(self, labels: Labels) -> TrainingRun:
        """Return the self-training run for `labels`. An estimate usually reuses the last one."""
        run = self._last_training
        if run is None or run.labels is not labels:
            run = self._last_training = TrainingRun(
                *self._get_trainable_matcher(), labels, None, self._seed
            )
        return run

    def _get_trainable_matcher(self) -> tuple[CandidateSet, Matcher]:
        """Replace written rules by the default matcher: their scores are not probabilities."""
        candidate_set, options = self._candidate_set, self._candidate_set.options
        if not options.rules.has_manual_rules:
            return candidate_set, self._matcher
        rules = RuleOptions(vetoes=options.rules.vetoes)
        without_rules = replace(candidate_set, options=replace(options, rules=rules))
        return without_rules, candidate_set.prior_matcher


def compile_kernels() -> None:
    """Compile the numba kernels, which takes seconds once, before a session has to wait for it."""
    table = Table({"name": ["red kettle", "red kettles", "blue kettle"], "price": ["5", "5", "9"]})
    linker = Linker([table])
    linker.train(Labels(NO_PAIRS, np.empty(0, np.bool_)))
    linker.retriever.find_candidates(table, schema_table=0, tables=[0], count=1, max_duplicates=1)
    names = encode_texts(["ann"])
    fit_transliteration("", names, names, np.zeros((1, 2), np.int64), np.ones(1))
