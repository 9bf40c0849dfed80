import json
import shutil
import ssl
import subprocess

import pytest
from server_helpers import eventually, serving, webhook_receiver


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_private_certificate_is_trusted_only_where_it_is_named(model, tmp_path, monkeypatch):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hook -addext"
    arguments = [*request.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run(arguments, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    monkeypatch.setattr("ulimi.server.calls.webhook._WAITS_BEFORE_TRIES", [0])
    with webhook_receiver(tls=tls) as hook:
        with serving(model, webhook=hook.url) as server:
            server.call("/v1/stream?id=untrusted", ["end"])
            eventually(lambda: 'kind="webhook"' in server.get("/metrics").text)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with serving(model, webhook=hook.url) as server:
            server.call("/v1/stream?id=trusted", ["end"])
            assert json.loads(hook.posts.get(timeout=60)[1])["id"] == "trusted"


def test_the_environments_proxy_is_used_except_for_loopback(model, monkeypatch):
    with webhook_receiver() as proxy, webhook_receiver() as hook:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        with serving(model, webhook=hook.url) as server:
            server.call("/v1/stream?id=direct", ["end"])
            assert json.loads(hook.posts.get(timeout=60)[1])["id"] == "direct"
        monkeypatch.setattr("ulimi.server.calls.webhook.is_loopback", lambda _: False)
        with serving(model, webhook=hook.url) as server:
            server.call("/v1/stream?id=proxied", ["end"])
            assert json.loads(proxy.posts.get(timeout=60)[1])["id"] == "proxied"
        assert hook.posts.empty()
