"""Streams labels, vectors, matches and clusters in pages."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import grpc
import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import iter_slices
from battleship.service.api.labeling.labels import is_machine_type
from battleship.service.api.labeling.review import find_suspect_labels
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.api.results.predictions import unpack_decisions
from battleship.service.common.arrays import PairKey, to_pair_array, unpack_array
from battleship.service.common.decisions import build_prediction_list
from battleship.service.session.label_state import LabelState, compute_majority, mark_outdated
from battleship.service.session.paging import (
    iter_batch_slices,
    iter_page_slices,
    paginate_messages,
)
from battleship.service.session.pair_diff import PairDiffer
from battleship.service.session.record_reader import (
    ALL_ROLES,
    PairReader,
    RecordReader,
    Roles,
    estimate_max_bytes,
    get_read_batch_size,
)
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.label_log import RECORD_CHANGED, Vote
from battleship.v1 import labels_pb2
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.labels_pb2 import LABELER_TYPE_HUMAN, LABELER_TYPE_MACHINE
from battleship.v1.results_pb2 import ClusterList, PredictionList, ScoredPairList

# An upper bound on a Vote message, excluding the labeler's name and the reason.
_VOTE_BYTES = 48


def export_labels(
    session: StoredSession, request: api.ExportLabelsRequest
) -> Iterator[api.ExportLabelsResponse]:
    label_state = session.read_label_state()
    is_machine = is_machine_type(request.labeler_type)
    votes = label_state.machine_votes if is_machine else label_state.active_votes
    if request.include_history:
        votes = _read_vote_history(session, label_state.vote_count, is_machine)
    if request.HasField("labeler"):
        votes = {
            pair: own_votes
            for pair, all_votes in votes.items()
            if (own_votes := [vote for vote in all_votes if vote.labeler == request.labeler])
        }
    roles = _get_roles(request.include_values or request.include_diffs)
    pages = _iter_label_pages(session, label_state, votes, roles)
    if request.include_diffs:
        pages = _add_diffs(pages, PairDiffer(session))
    return (api.ExportLabelsResponse(pairs=page) for page in pages)


def _add_diffs(
    pages: Iterator[list[labels_pb2.LabeledPair]], differ: PairDiffer
) -> Iterator[list[labels_pb2.LabeledPair]]:
    """Set the diff of each label, and split the pages that no longer fit in a response."""
    for page in pages:
        for label in page:
            differ.fill_diff(label.pair)
        yield from paginate_messages(page)


def export_suspect_labels(
    session: StoredSession,
    matcher: MatcherClient,
    request: api.ExportSuspectLabelsRequest,
    context: grpc.ServicerContext,
) -> Iterator[api.ExportSuspectLabelsResponse]:
    label_state = session.read_label_state()
    suspects = find_suspect_labels(label_state, matcher.score_labels(session, context))
    votes = {pair: label_state.active_votes[pair] for pair in suspects}
    suspicions = iter(suspects.values())
    for page in _iter_label_pages(session, label_state, votes, _get_roles(request.include_values)):
        labels = [
            labels_pb2.SuspectLabel(label=label, suspicion=next(suspicions)) for label in page
        ]
        yield api.ExportSuspectLabelsResponse(labels=labels)


def export_vectors(
    session: StoredSession,
    matcher: MatcherClient,
    request: api.ExportVectorsRequest,
    context: grpc.ServicerContext,
) -> Iterator[api.ExportVectorsResponse]:
    pool = matcher.fetch_pool(session, 0, context)
    for batch in iter_batch_slices(len(pool.pairs), get_read_batch_size(session)):
        records, vectors = PairReader(session, pool.pairs[batch]), pool.vectors[batch]
        for page in iter_page_slices(records.max_pair_bytes + vectors.shape[1] * vectors.itemsize):
            response = api.ExportVectorsResponse(model_version=pool.model_version)
            for index, vector in enumerate(vectors[page].tolist(), page.start):
                records.fill_pair(response.pairs.add(vector=vector).pair, index)
            yield response


def _get_roles(include_values: bool) -> Roles:
    return ALL_ROLES if include_values else ()


def _iter_label_pages(
    session: StoredSession,
    label_state: LabelState,
    votes_by_pair: Mapping[PairKey, Sequence[Vote]],
    roles: Roles,
) -> Iterator[list[labels_pb2.LabeledPair]]:
    all_pairs = list(votes_by_pair)
    for batch in iter_batch_slices(len(all_pairs), get_read_batch_size(session)):
        pairs = all_pairs[batch]
        records = PairReader(session, to_pair_array(pairs), roles)
        reasons = session.store.labels.read_reasons(
            session.id, (vote for pair in pairs for vote in votes_by_pair[pair])
        )
        vote_bytes = [
            sum(
                len((vote.labeler + reasons.get(vote.reason_key, "")).encode()) + _VOTE_BYTES
                for vote in votes_by_pair[pair]
            )
            for pair in pairs
        ]
        for page in iter_page_slices(records.max_pair_bytes + np.array(vote_bytes, np.int64)):
            labels = [
                _encode_label(label_state, pair, votes_by_pair[pair], reasons)
                for pair in pairs[page]
            ]
            for index, label in enumerate(labels, page.start):
                records.fill_pair(label.pair, index)
            yield labels


def _encode_label(
    label_state: LabelState, pair: PairKey, votes: Sequence[Vote], reasons: Mapping[str, str]
) -> labels_pb2.LabeledPair:
    """Return the message for `pair`, without its records."""
    label = labels_pb2.LabeledPair(
        decision=compute_majority(label_state.active_votes.get(pair, ())),
        in_conflict=pair in label_state.conflicts,
    )
    for vote in votes:
        message = label.votes.add(
            labeler=vote.labeler,
            answer=vote.answer,
            imported=vote.imported,
            outdated=vote.outdated,
            labeler_type=LABELER_TYPE_MACHINE if vote.is_machine else LABELER_TYPE_HUMAN,
            confidence=vote.confidence,
            reason=reasons.get(vote.reason_key, ""),
        )
        message.time.FromMilliseconds(vote.time_ms)
    return label


def _read_vote_history(
    session: StoredSession, vote_count: int, is_machine: bool
) -> dict[PairKey, list[Vote]]:
    """Return each pair's votes of one labeler type among the first `vote_count` log entries."""
    history: defaultdict[PairKey, list[Vote]] = defaultdict(list)
    for vote in filter(None, session.read_votes()[:vote_count]):
        if vote.answer == RECORD_CHANGED:
            if vote.pair in history:
                history[vote.pair] = mark_outdated(history[vote.pair])
        elif vote.is_machine == is_machine:
            history[vote.pair].append(vote)
    return history


def export_matches(
    session: StoredSession,
    matcher: MatcherClient,
    request: api.ExportMatchesRequest,
    context: grpc.ServicerContext,
) -> Iterator[api.ExportMatchesResponse]:
    options = session.get_decision_options(request.decision)
    for part in matcher.stream_matches(session, context, request.decision, request.candidates):
        pairs = unpack_array(part.decisions.pairs)
        records = PairReader(session, pairs, _get_roles(request.include_values))
        probabilities, sources = unpack_decisions(part.decisions)
        for page in iter_page_slices(records.max_pair_bytes):
            response = api.ExportMatchesResponse(model_version=part.model_version)
            add_matches = _set_match_list if request.as_lists else _add_match_messages
            add_matches(
                response,
                records,
                page,
                build_prediction_list(probabilities[page], sources[page], options),
            )
            yield response


def _set_match_list(
    response: api.ExportMatchesResponse,
    records: PairReader,
    page: slice,
    predictions: PredictionList,
) -> None:
    left, right = records.to_record_lists(page)
    response.match_list.CopyFrom(ScoredPairList(left=left, right=right, predictions=predictions))


def _add_match_messages(
    response: api.ExportMatchesResponse,
    records: PairReader,
    page: slice,
    predictions: PredictionList,
) -> None:
    columns = (
        predictions.probabilities,
        predictions.is_match,
        predictions.sources,
        predictions.bands,
    )
    for row, fields in enumerate(zip(*columns, strict=True), page.start):
        match = response.matches.add()
        prediction = match.prediction
        prediction.probability, prediction.is_match, prediction.source, prediction.band = fields
        records.fill_pair(match.pair, row)


def export_clusters(
    session: StoredSession,
    matcher: MatcherClient,
    request: api.ExportClustersRequest,
    context: grpc.ServicerContext,
) -> Iterator[api.ExportClustersResponse]:
    cluster_of, model_version = matcher.fetch_clusters(
        session, context, request.decision, request.only_unmatched
    )
    order = np.argsort(cluster_of, kind="stable")[np.count_nonzero(cluster_of < 0) :]
    order = order[np.bincount(cluster_of[order])[cluster_of[order]] >= request.min_size]
    for rows in iter_slices(len(order), get_read_batch_size(session)):
        members = order[rows]
        for response in _iter_cluster_pages(session, request, members, cluster_of[members]):
            response.model_version = model_version
            yield response


def _iter_cluster_pages(
    session: StoredSession,
    request: api.ExportClustersRequest,
    members: NDArray[np.int64],
    first_positions: NDArray[np.int64],
) -> Iterator[api.ExportClustersResponse]:
    """Yield pages of `members`, which are sorted by the first position of their cluster."""
    records = RecordReader(session, members, _get_roles(request.include_values))
    cluster_firsts, cluster_of = np.unique(first_positions, return_inverse=True)
    all_ids = RecordReader(session, cluster_firsts).format_cluster_ids()
    for page in iter_page_slices(records.max_bytes + estimate_max_bytes(all_ids)[cluster_of]):
        cluster_indices = cluster_of[page]
        ids = all_ids[cluster_indices[0] : cluster_indices[-1] + 1]
        sizes = np.bincount(cluster_indices - cluster_indices[0]).tolist()
        if request.as_lists:
            cluster_list = ClusterList(ids=ids, sizes=sizes, records=records.to_record_list(page))
            yield api.ExportClustersResponse(cluster_list=cluster_list)
            continue
        response, rows = api.ExportClustersResponse(), iter(range(page.start, page.stop))
        for cluster_id, size in zip(ids, sizes, strict=True):
            add_record = response.clusters.add(id=cluster_id).records.add
            for _ in range(size):
                records.fill_record(add_record(), next(rows))
        yield response
