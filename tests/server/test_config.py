import subprocess
import sys

import pytest
from conftest import run

import ulimi
from ulimi.server.config import ServerConfig


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"host": "0.0.0.0"}, "token"),
        ({"allow_host": ["calls.example"]}, "token"),
        ({"host": "0.0.0.0", "token": "x", "audiosocket": 0}, "--allow-peer"),
        ({"token": "x", "twilio_url": "wss://calls.example/v1/twilio"}, "TWILIO_AUTH_TOKEN"),
        ({"allow_peer": ["asterisk"]}, "--allow-peer"),
        ({"webhook": "calls.example"}, "--webhook"),
        ({"store": "postgres://localhost"}, "--store"),
        ({"drain_seconds": float("nan")}, "drain_seconds"),
        ({"collect_share": 5}, "collect_share"),
        ({"port": 70000}, "port"),
        ({"prot": 1}, "prot"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(options, remedy):
    with pytest.raises(ulimi.UlimiError, match=remedy):
        ServerConfig.from_options(**options)


def test_the_command_refuses_an_open_server(model_file):
    assert "token" in run("serve", "-m", model_file, "--host", "0.0.0.0", status=2).stderr


def test_lists_are_split_at_commas():
    config = ServerConfig(token="x", allow_host=["A.example,b.example"], allow_peer=["127.0.0.2, 127.0.1.0/24"])
    assert (config.host_names, len(config.peer_networks)) == (["a.example", "b.example"], 2)


def test_workers_share_the_cores():
    assert [
        (each.processes, each.cores_per_process) for each in (ServerConfig(jobs=n, workers=None) for n in (2, 32))
    ] == [
        (1, 2),
        (8, 4),
    ]


def test_the_default_workers_keep_to_a_containers_limits(monkeypatch):
    monkeypatch.setattr("ulimi.server.config.core_count", lambda: 16)
    monkeypatch.setattr("ulimi.server.config.default_jobs", lambda: 2)
    config = ServerConfig(workers=None)
    assert (config.processes, config.cores_per_process) == (2, 8)


def test_reading_the_defaults_loads_nothing_heavy():
    code = "import sys, ulimi.cli.serve; print(*{'numpy', 'pydantic', 'fastapi'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
