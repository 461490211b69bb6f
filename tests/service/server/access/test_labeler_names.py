"""A token can fix the labeler's name."""

import pytest

from battleship.clients import Denied
from battleship.clients.llm import LlmLabeler
from battleship.service.common.errors import PermissionDeniedError
from battleship.service.server.access.__main__ import print_token
from battleship.service.server.access.roles import apply_labeler
from battleship.service.server.access.tokens import Grant, TokenRole
from battleship.v1.selection_service_pb2 import ExportLabelsRequest, NextBatchRequest
from tests.support.chat_server import serve_chat

NAME = "Zoë #1; 100%"


def test_votes_get_the_tokens_name_and_no_other(secured_server, tls_directory, people, capsys):
    session = secured_server.client(secured_server.admin).start_session(people)
    print_token(TokenRole.LABELER, [session.id], labeler=NAME, add_to=tls_directory / "tokens")
    labeler_session = secured_server.client(capsys.readouterr().out).session(session.id)
    labeler_session.submit_labels([("0", "1", True)])
    labeler_session.submit_labels([("2", "3", True)], NAME)
    with pytest.raises(Denied, match="is for the labeler"):
        labeler_session.submit_labels([("4", "5", True)], "other")
    with pytest.raises(Denied, match="is for the labeler"):
        labeler_session.next_batch(1, "other")
    assert [vote.labeler for label in session.labels() for vote in label.votes] == [NAME, NAME]


def test_a_language_model_votes_under_the_tokens_name(
    secured_server, tls_directory, people, capsys
):
    session = secured_server.client(secured_server.admin).start_session(people, hidden=["salary"])
    session.submit_labels([("0", "1", True)])
    print_token(TokenRole.LABELER, [session.id], labeler=NAME, add_to=tls_directory / "tokens")
    labeler_session = secured_server.client(capsys.readouterr().out).session(session.id)
    with serve_chat() as chat:
        report = LlmLabeler(chat.url, "tiny").label_pairs(labeler_session, 1)
        with pytest.raises(Denied, match="is for the labeler"):
            LlmLabeler(chat.url, "tiny", labeler="other").label_pairs(labeler_session, 1)
    assert (report.answer_count, report.example_count) == (1, 0)
    [request], [label] = chat.requests, session.labels(labeler_type="machine")
    assert "confidential" not in str(request.body)
    assert [(vote.labeler, vote.labeler_type) for vote in label.votes] == [(NAME, "machine")]


def test_a_name_with_a_trailing_slash_allows_the_names_below_it():
    grant = Grant("", labeler="tool/")
    apply_labeler(grant, request := NextBatchRequest(labeler="tool/7"))
    assert request.labeler == "tool/7"
    with pytest.raises(PermissionDeniedError):
        apply_labeler(grant, NextBatchRequest(labeler="tools"))


def test_an_export_is_filtered_only_on_request():
    unfiltered, filtered = ExportLabelsRequest(), ExportLabelsRequest(labeler="")
    for request in (unfiltered, filtered):
        apply_labeler(Grant("", labeler=NAME), request)
    assert not unfiltered.HasField("labeler")
    assert filtered.labeler == NAME
