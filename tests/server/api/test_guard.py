import base64
import hmac

import pytest
from server_helpers import FILE, basic, new_id, serving, twilio_messages
from websockets.exceptions import InvalidStatus

TWILIO_URL = "wss://calls.example/v1/twilio"
BEARER = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def locked(model):
    with serving(model, token="secret", twilio_url=TWILIO_URL, twilio_token="shared") as client:
        yield client


def test_other_sites_are_refused_but_probes_are_not(server):
    assert server.post("/v1/identify", files=FILE, headers={"Origin": "http://elsewhere.example"}).status_code == 403
    for host in ("elsewhere.example", "192.0.2.7:8000", "ulimi-0.ulimi.default.svc"):
        assert server.get("/v1/languages", headers={"Host": host}).status_code == 400
        assert {server.get(path, headers={"Host": host}).status_code for path in ("/healthz", "/readyz")} == {200}
    for path in ("/v1/stream", "/v1/jambonz"):
        with pytest.raises(InvalidStatus, match="403"):
            server.socket(path, origin="http://elsewhere.example")


def test_http_needs_the_token(locked):
    assert {locked.get(path).status_code for path in ("/", "/docs", "/static/page.js", "/healthz", "/readyz")} == {200}
    for path in ("/v1/languages", "/metrics"):
        assert {locked.get(path, headers=each).status_code for each in (BEARER, basic("secret"))} == {200}
        wrong = ({}, basic("wrong"), {"Authorization": "Basic !"}, {"Authorization": "Bearer"})
        assert {locked.get(path, headers=each).status_code for each in wrong} == {401}
    assert locked.get("/v1/calls/any").status_code == locked.post("/v1/identify", files=FILE).status_code == 401


@pytest.mark.parametrize(
    ("path", "credentials"),
    [
        ("/v1/stream", lambda token: {"subprotocols": ["ulimi", f"token.{token.encode().hex()}"]}),
        ("/v1/freeswitch", lambda token: {"additional_headers": {"Authorization": f"Bearer {token}"}}),
        ("/v1/jambonz", lambda token: {"additional_headers": basic(token), "origin": "http://calls.example"}),
        ("/v1/exotel", lambda token: {"additional_headers": basic(token)}),
        ("/v1/telnyx", lambda token: {"additional_headers": {"X-Telnyx-Streaming-Auth-Token": token}}),
    ],
)
def test_each_platform_can_send_the_token_in_its_own_way(locked, path, credentials):
    with locked.socket(path, **credentials("secret")) as stream:
        assert stream.response.status_code == 101
    for options in ({}, credentials("wrong")):
        with pytest.raises(InvalidStatus, match=r"401|403"):
            locked.socket(path, **options)


@pytest.mark.parametrize(("path", "signed"), [("/v1/twilio", TWILIO_URL), ("/v1/twilio/", f"{TWILIO_URL}/")])
def test_twilios_signature(locked, path, signed):
    for headers in ({"X-Twilio-Signature": "wrong"}, {}):
        with pytest.raises(InvalidStatus, match="403"):
            locked.socket(path, additional_headers=headers)
    signature = base64.b64encode(hmac.digest(b"shared", signed.encode(), "sha1")).decode()
    locked.call(path, twilio_messages(call_id := new_id(), b""), additional_headers={"X-Twilio-Signature": signature})
    assert locked.get(f"/v1/calls/{call_id}", headers=BEARER).json()["final"]
