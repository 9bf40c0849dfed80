"""The whole command, in processes of its own."""

import json
import os
import socket

from conftest import pcm, run
from server_helpers import (
    FILE,
    SWAHILI,
    audio_packets,
    eventually,
    new_id,
    serve_command,
    wait_for_hang_up,
    webhook_receiver,
    with_one_worker,
    workers_of,
)

from ulimi.server.process.supervisor import _listen

CALLS = 30


def test_sigterm_under_live_calls_loses_no_verdict_and_logs_each(model_file):
    start, rest = pcm(SWAHILI[:4000]), pcm(SWAHILI[4000:])
    with webhook_receiver() as hook:
        env = {"ULIMI_MODEL": str(model_file), "ULIMI_WEBHOOK": hook.url, "ULIMI_TOKEN": "hunter2"}
        env |= {"ULIMI_LANGUAGES": "fr,sw", "ULIMI_LOG_FORMAT": "json", "ULIMI_MAX_SILENCE": "600"}
        with serve_command("--idle-seconds", 600, "--deadline", 600, "--drain-seconds", 600, env=env) as server:
            server.headers["Authorization"] = "Bearer hunter2"
            lines = {call_id: server.dial(call_id) for call_id in (new_id() for _ in range(CALLS))}
            for line in lines.values():
                line.sendall(audio_packets(start))
            eventually(lambda: f"ulimi_open_streams {CALLS}" in server.get("/metrics").text)
            server.process.terminate()
            eventually(lambda: server.get("/readyz").status_code == 503)
            for call_id, line in lines.items():
                line.sendall(audio_packets(rest))
                wait_for_hang_up(line)
                verdict = server.verdict(call_id)
                assert (verdict["final"], verdict["language"], list(verdict["probabilities"])) == (
                    True,
                    "sw",
                    ["sw", "fr"],
                )
            assert server.process.wait(60) == 0
            log = server.log()
        assert {json.loads(hook.posts.get_nowait()[1])["id"] for _ in lines} == lines.keys()
    events = [json.loads(line) for line in log.splitlines()]
    calls = {each["id"]: (each["language"], each["ended"]) for each in events if each["event"] == "call"}
    assert calls == dict.fromkeys(lines, ("sw", "verdict"))
    assert sum(each["event"] == "request" and each["code"] == 200 for each in events) == CALLS
    assert (events[0]["event"], events[-1]["event"]) == ("ready", "stopped")
    assert "hunter2" not in log


def test_two_workers_share_an_address_and_outlive_each_other(model_file):
    with serve_command("-m", model_file, "--workers", 2, "--languages", "sw", "--languages", "en") as server:

        def call():
            return server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]

        verdicts = [with_one_worker(server, worker, call) for worker in workers_of(server)]
        assert [list(each["probabilities"]) for each in verdicts] == [["sw", "en"]] * 2
        for worker in workers_of(server):
            assert (
                with_one_worker(server, worker, lambda: [server.verdict(each["id"]) for each in verdicts]) == verdicts
            )
        assert 'ulimi_results_total{source="websocket",status="ok"} 2.0' in server.get("/metrics").text

        survivor, killed = workers_of(server)
        killed.kill()
        eventually(lambda: "worker_died" in server.log())
        (replacement,) = eventually(lambda: set(workers_of(server)) - {survivor, killed})
        assert with_one_worker(server, replacement, lambda: server.verdict(verdicts[1]["id"])) == verdicts[1]

        server.post("/v1/identify", files=FILE, headers={"X-Request-ID": "trace-1"})
        server.get("/v1/calls/a%0Aforged line?secret=hunter2")
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert not survivor.is_running()
        first, *log = server.log().splitlines()
    assert first.startswith("Serving 2 languages at http://127.0.0.1:")
    assert any(" request id=trace-1 " in line and " code=200 status=ok language=sw " in line for line in log)
    assert all(line[:4].isdigit() and "hunter2" not in line for line in log)


def test_a_workers_error_at_the_start_is_the_commands_error(model_file, tmp_path):
    store = tmp_path / "missing/verdicts.sqlite"
    assert "--store" in run("serve", "-m", model_file, "--port", 0, "--workers", 2, "--store", store, status=2).stderr


def test_a_port_in_use_is_explained(model_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in run("serve", "-m", model_file, "--port", taken.getsockname()[1], status=1).stderr


def test_responses_are_not_held_back_to_fill_a_packet():
    with (
        _listen("127.0.0.1", 0) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_the_port_that_kubernetes_sets_for_a_service_is_not_taken_for_the_option(model_file):
    env = os.environ | {"ULIMI_PORT": "tcp://127.0.0.1:8000", "ULIMI_HOST": "0.0.0.0"}
    assert "Set a token" in run("serve", "-m", model_file, env=env, status=2).stderr  # the options were read
    assert "no port 70000" in run("serve", "-m", model_file, env=env | {"ULIMI_PORT": "70000"}, status=2).stderr
