"""The API as JSON over HTTP: every kind of RPC, with the gRPC server's tokens, roles and limits."""

import json
import ssl
import struct
from contextlib import ExitStack

import httpx
import pytest
import trustme

from battleship.channels import Endpoint
from battleship.service.common.errors import StartupError
from battleship.service.common.settings import AccessSettings
from battleship.service.server.http_api import run_http_api
from battleship.v1 import selection_service_pb2 as api

ORIGIN = "https://tool.example"
TABLE = {"columns": [{"name": "name", "values": ["ada quill", "ada quil", "bram vetch"]}]}


@pytest.fixture(scope="module")
def open_http(address):
    with ExitStack() as stack:

        def open_http(verify=True, **settings):
            url = stack.enter_context(run_http_api(AccessSettings(**settings), 0, address))
            return stack.enter_context(
                httpx.Client(
                    base_url=f"{url}/battleship.v1.SelectionService/",
                    headers={"authorization": f"Bearer {Endpoint(address).get_token()}"},
                    verify=verify,
                    timeout=60,
                    trust_env=False,
                )
            )

        yield open_http


@pytest.fixture(scope="module")
def http(open_http):
    return open_http(http_origins=f"{ORIGIN}:443/, http://other.example", http_hosts="api.example")


def call_stream(http, method, *requests, **headers):
    """Return the response messages, and the error code or None."""
    encoded = [json.dumps(request).encode() for request in requests]
    body = b"".join(struct.pack(">BI", 0, len(message)) + message for message in encoded)
    headers["content-type"] = "application/connect+json"
    content, messages = http.post(method, content=body, headers=headers).content, []
    while content:
        end = 5 + int.from_bytes(content[1:5])
        messages.append(json.loads(content[5:end]))
        content = content[end:]
    return messages[:-1], messages[-1].get("error", {}).get("code")


def test_all_four_kinds_of_rpc(http):
    [uploaded], _ = call_stream(
        http, "UploadSession", {"part": {"tables": [TABLE]}}, {"last": True}
    )
    session = {"sessionId": uploaded["session"]["id"]}
    pair = {"left": {"id": "0"}, "right": {"id": "1"}}
    labels = [{"pair": pair, "answer": "ANSWER_MATCH"}]
    assert http.post("SubmitLabels", json=session | {"labels": labels}).json() == {"labelCount": 1}
    [page], _ = call_stream(http, "ExportLabels", session)
    assert page["pairs"][0]["decision"] == "ANSWER_MATCH"
    parts, code = call_stream(http, "StreamPredict", *[{"part": session | {"pairs": [pair]}}] * 3)
    assert [part["part"]["predictions"][0]["source"] for part in parts] == ["SOURCE_LABEL"] * 3
    assert code is None


@pytest.mark.parametrize("authorization", ["", "Bearer wrong", "Bearer é".encode()])
def test_every_rpc_needs_a_token(http, authorization):
    for method in api.DESCRIPTOR.services_by_name["SelectionService"].methods:
        if method.client_streaming or method.server_streaming:
            _, code = call_stream(http, method.name, {}, authorization=authorization)
        else:
            response = http.post(method.name, json={}, headers={"authorization": authorization})
            code = response.json()["code"]
        assert code == "unauthenticated", method.name


@pytest.mark.parametrize(
    ("fields", "status", "message"),
    [
        ({"sessionId": "0" * 16}, 404, "0" * 16),
        ({"size": 1001}, 400, "limit of 1,000 pairs"),
        ({"sise": 1}, 400, "sise"),
        ({"labeler": "x" * 4 * 1024**2}, 429, "4194304"),
    ],
)
def test_errors_name_their_cause(http, session, fields, status, message):
    response = http.post("NextBatch", json={"sessionId": session.id} | fields)
    assert response.status_code == status
    assert message in response.json()["message"]


def test_a_stream_with_an_invalid_message_stores_nothing(http, client):
    first = {"part": {"tables": [TABLE], "displayName": "invalid stream"}}
    assert call_stream(http, "UploadSession", first, {"last": 7}) == ([], "invalid_argument")
    assert "invalid stream" not in [session.name for session in client.sessions()]


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("api.example", 200), ("rebound.example", 400)]
)
def test_the_host_header_is_checked(http, host, status):
    assert http.post("ListSessions", json={}, headers={"host": host}).status_code == status


def test_only_listed_origins_pass_the_preflight(http, open_http):
    def get_allowed_origin(http, origin):
        headers = {"origin": origin, "access-control-request-method": "POST"}
        response = http.options("ListSessions", headers=headers)
        return response.headers.get("access-control-allow-origin")

    assert get_allowed_origin(http, ORIGIN) == ORIGIN
    assert get_allowed_origin(http, f"{ORIGIN}.org") is None
    assert get_allowed_origin(open_http(), ORIGIN) is None


@pytest.mark.parametrize(
    "settings", [{"http_origins": "*"}, {"http_origins": "a.example"}, {"http_hosts": "a:80"}]
)
def test_invalid_origins_and_hosts_are_refused(open_http, settings):
    with pytest.raises(StartupError, match="takes"):
        open_http(**settings)


def test_a_port_in_use_is_reported(http, address):
    with pytest.raises(StartupError, match="another --http-port"), ExitStack() as stack:
        stack.enter_context(run_http_api(AccessSettings(), http.base_url.port, address))


def test_mutual_tls_needs_a_client_certificate(open_http, tmp_path):
    authority, ca, cert = trustme.CA(), tmp_path / "ca.pem", tmp_path / "cert.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(cert)
    context = ssl.create_default_context(cafile=ca)
    http = open_http(context, tls_cert=cert, tls_key=cert, tls_client_ca=ca)
    with pytest.raises(httpx.TransportError):
        http.post("ListSessions", json={})
    context.load_cert_chain(cert)
    assert http.post("ListSessions", json={}).status_code == 200


def test_a_table_is_synced(http, client):
    session = client.start_session([{"id": "a", "name": "kettle"}, {"id": "b", "name": "sofa"}])
    columns = [{"name": "id", "values": ["b", "c"]}, {"name": "name", "values": ["sofa", "drill"]}]
    request = {"sessionId": session.id, "table": {"columns": columns}, "last": True}
    [response], _ = call_stream(http, "SyncRecords", request)
    details = response["change"]["details"]
    assert (details["added"]["ids"], details["removed"]["ids"]) == (["c"], ["a"])
    merged_request = {"sessionId": session.id, "columnTypes": {"name": "text"}}
    assert call_stream(http, "ExportMergedRecords", merged_request)[1] == "invalid_argument"
    session.delete()


def test_entity_ids_are_seeded_committed_and_exported(http, client):
    session = client.start_session([{"id": "a", "name": "kettle"}, {"id": "b", "name": "sofa"}])
    request = {"sessionId": session.id}
    seeds = {"entities": [{"ids": ["a"], "entities": ["C-1"]}], "last": True}
    assert call_stream(http, "SeedEntities", request | seeds)[1] is None
    assert http.post("CommitEntities", json=request).json() == {"entityVersion": 1}
    [page], _ = call_stream(http, "ExportEntities", request)
    assert (page["records"]["ids"], page["entityIds"][0]) == (["a", "b"], "C-1")
    assert call_stream(http, "ExportEntityChanges", request)[0][0]["entityVersion"] == 1
    session.delete()
