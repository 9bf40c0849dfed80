import contextlib
import shutil
import signal

import pytest
from conftest import TRAIN, pcm
from server_helpers import SWAHILI, eventually, replies, serve_command, with_one_worker, workers_of
from websockets.exceptions import ConnectionClosed

import ulimi
from ulimi.server.config import ServerConfig
from ulimi.server.process.pool import WorkerPool
from ulimi.server.process.reloading import Reloader

CALLS = 30


@pytest.fixture(scope="module")
def new_model():
    return ulimi.train(TRAIN, "gmm-ubm", settings={"components": 32}, jobs=1)


@pytest.mark.parametrize("workers", [1, 2])
def test_sighup_under_live_calls_drops_none_and_a_bad_file_changes_nothing(
    model, model_file, new_model, tmp_path, workers
):
    path = shutil.copy(model_file, tmp_path / "site.ulimi")
    options = ("--workers", workers, "--idle-seconds", 600, "--max-silence", 600, "--deadline", 600)
    with serve_command("-m", path, *options) as server, contextlib.ExitStack() as stack:

        def call():
            return server.call("/v1/stream", ["end"])[-1]["model"]

        def models_in_use():
            return {with_one_worker(server, each, call) for each in workers_of(server)} if workers > 1 else {call()}

        streams = [stack.enter_context(server.socket(f"/v1/stream?id=call-{n}")) for n in range(CALLS)]
        for stream in streams:
            stream.send(pcm(SWAHILI[:4000]))
        eventually(lambda: all("id" in server.verdict(f"call-{n}") for n in range(CALLS)))

        path.write_bytes(model_file.read_bytes()[:-99])
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: "model_not_loaded" in server.log())
        assert "site.ulimi is not a Ulimi model, or is damaged" in server.log()
        assert models_in_use() == {model.fingerprint}

        new_model.save(path)
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: call() and f"model_loaded model={new_model.fingerprint}" in server.log())  # none is refused
        assert models_in_use() == {new_model.fingerprint} != {model.fingerprint}
        assert f'ulimi_model_info{{model="{new_model.fingerprint}"}} 1.0' in server.get("/metrics").text

        for stream in streams:
            stream.send(pcm(SWAHILI[4000:16000]))
            with contextlib.suppress(ConnectionClosed):
                stream.send("end")
        *_, expected = model.stream().listen([pcm(SWAHILI[:16000])])
        for number, stream in enumerate(streams):
            verdict = replies(stream)[-1]
            assert (verdict["final"], verdict["model"]) == (True, model.fingerprint)
            assert verdict["speech_seconds"] == pytest.approx(expected.speech_seconds, abs=0.5)
            assert server.verdict(f"call-{number}") == verdict
        assert f"model={model.fingerprint}" in server.log()

        if workers > 1:
            survivor, killed = workers_of(server)
            killed.kill()
            (replacement,) = eventually(lambda: set(workers_of(server)) - {survivor, killed})
            assert with_one_worker(server, replacement, call) == new_model.fingerprint


def test_a_model_that_lacks_the_servers_languages_is_not_used(model, caplog):
    reloader = Reloader(lambda: model, ServerConfig.from_options(languages="sw,hi"))
    reloader.request()
    reloader.poll(pytest.fail)
    (record,) = caplog.records
    assert (record.message, "no language 'hi'" in record.fields["cause"]) == ("model_not_loaded", True)


def test_workers_go_back_to_the_old_model_if_one_cannot_open_the_new():
    pool, in_use = WorkerPool("old", ServerConfig(), None, None), dict.fromkeys(range(3), "old")

    def send_model(index, model):
        if index == 2:
            raise ulimi.UlimiError("out of memory")
        in_use[index] = model

    pool._processes, pool._send_model = in_use, send_model
    with pool._folder, pytest.raises(ulimi.UlimiError):
        pool._use_model("new")
    assert {pool._model, *in_use.values()} == {"old"}
