"""The RPCs, request fields and response fields that each token role may use.

Every list here is an allowlist. An RPC, a request field or a status field that is not listed is for
admins only.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from google.protobuf.message import Message

from battleship.service.common.errors import PermissionDeniedError, quote_value
from battleship.service.server.access.tokens import Grant, TokenRole
from battleship.v1.records_pb2 import COLUMN_ROLE_HIDDEN
from battleship.v1.selection_service_pb2 import (
    GetSessionResponse,
    ListSessionsResponse,
    StreamPredictRequest,
)
from battleship.v1.session_pb2 import Session


class RpcPermission(NamedTuple):
    roles: set[TokenRole]
    fields: str  # of the request, besides session_id


_SERVICE = "/battleship.v1.SelectionService/"
_LABELER_ROLES = {TokenRole.LABELER}
_NON_ADMIN_ROLES = {TokenRole.LABELER, TokenRole.PREDICT_ONLY}

# `explain` and `include_values` are omitted on purpose: both can reveal any stored record.
_PREDICT = RpcPermission(
    _NON_ADMIN_ROLES, "pairs left right ids allow_stale decision model_version"
)
_PERMISSIONS = {
    "GetSession": RpcPermission(_NON_ADMIN_ROLES, "allow_stale skip_estimate"),
    "ListSessions": RpcPermission(_NON_ADMIN_ROLES, "page_size page_token"),
    "Predict": _PREDICT,
    "StreamPredict": _PREDICT,
    "LookUp": RpcPermission(
        _NON_ADMIN_ROLES, "records limit tables allow_stale decision model_version"
    ),
    "NextBatch": RpcPermission(
        _LABELER_ROLES,
        "request_id size labeler labeler_type lease_duration allow_stale review audit resume "
        "include_clusters include_diffs",
    ),
    "RenewLease": RpcPermission(_LABELER_ROLES, "lease_id lease_duration"),
    "ReleaseLease": RpcPermission(_LABELER_ROLES, "lease_id"),
    "SubmitLabels": RpcPermission(
        _LABELER_ROLES, "request_id labeler labeler_type labels validate_only imported skip_stale"
    ),
    "ExportLabels": RpcPermission(_LABELER_ROLES, "include_history labeler labeler_type"),
}
# Settings and learned rules are missing on purpose: both can quote the records.
_VISIBLE_STATUS_FIELDS = (
    "id display_name create_time tables data_version state stage error model_version fields "
    "candidate_count reduction_ratio label_count match_label_count undecided_count "
    "conflict_count estimate transformer agreement serving_version machine_answer_count"
)


def authorize_call(grant: Grant, method: str) -> None:
    permission = _PERMISSIONS.get(method.removeprefix(_SERVICE))
    if grant.role is not TokenRole.ADMIN and not (permission and grant.role in permission.roles):
        raise PermissionDeniedError(
            f"A {grant.role} token may not call {method.rpartition('/')[2]}."
        )
    if grant.sessions and not method.startswith(_SERVICE):
        raise PermissionDeniedError(
            "A token that is limited to sessions may not call this service."
        )


def authorize_request(grant: Grant, method: str, request: Message, is_first: bool) -> None:
    """Check one message of an RPC that `authorize_call` has allowed."""
    name = method.removeprefix(_SERVICE)
    if grant.sessions and name != "ListSessions":
        _check_sessions(grant, name, list(_iter_session_ids(request)), is_first)
    if grant.role is not TokenRole.ADMIN:
        message: Any = request.part if isinstance(request, StreamPredictRequest) else request
        allowed = ["session_id", *_PERMISSIONS[name].fields.split()]
        if forbidden := [
            field.name for field, _ in message.ListFields() if field.name not in allowed
        ]:
            raise PermissionDeniedError(
                f"A {grant.role} token may not set {forbidden[0]} in {name}."
            )
        # A validation error for these rules would list the columns, including hidden ones.
        if hasattr(message, "decision") and message.decision.survivorship:
            raise PermissionDeniedError(f"A {grant.role} token may not set survivorship in {name}.")


def apply_labeler(grant: Grant, request: Any) -> None:
    """Set an empty `labeler` in `request` to the token's, and reject any other name."""
    field = request.DESCRIPTOR.fields_by_name.get("labeler")
    if not (grant.labeler and field) or (field.has_presence and not request.HasField("labeler")):
        return
    request.labeler = request.labeler or grant.labeler
    is_team_member = grant.labeler.endswith("/") and request.labeler.startswith(grant.labeler)
    if request.labeler != grant.labeler and not is_team_member:
        raise PermissionDeniedError(
            f"This token is for the labeler {quote_value(grant.labeler)}, "
            f"not {quote_value(request.labeler)}."
        )


def filter_response(grant: Grant, response: Message) -> Message:
    if isinstance(response, GetSessionResponse):
        return GetSessionResponse(session=_filter_status(grant, response.session))
    if isinstance(response, ListSessionsResponse):
        accessible = (
            _filter_status(grant, s) for s in response.sessions if grant.has_session_access(s.id)
        )
        return ListSessionsResponse(sessions=accessible, next_page_token=response.next_page_token)
    return response


def _check_sessions(grant: Grant, name: str, session_ids: list[str], is_first: bool) -> None:
    if is_first and not session_ids:
        raise PermissionDeniedError(
            f"This token is limited to sessions, and {name} names none of them."
        )
    for session_id in session_ids:
        if not grant.has_session_access(session_id):
            raise PermissionDeniedError(
                f"This token is not for the session {quote_value(session_id)}."
            )


def _iter_session_ids(request: Message) -> Iterator[str]:
    """Yield the value of every field whose name ends in session_id, also in nested messages."""
    for field, value in request.ListFields():
        if field.name.endswith(("session_id", "session_ids")):
            yield from [value] if isinstance(value, str) else value
        elif isinstance(value, Message):
            yield from _iter_session_ids(value)


def _filter_status(grant: Grant, status: Session) -> Session:
    if grant.role is TokenRole.ADMIN:
        return status
    filtered = Session(
        **{f.name: v for f, v in status.ListFields() if f.name in _VISIBLE_STATUS_FIELDS.split()}
    )
    for table in filtered.tables:
        for column in [c for c in table.columns if c.role == COLUMN_ROLE_HIDDEN]:
            table.columns.remove(column)
    return filtered
