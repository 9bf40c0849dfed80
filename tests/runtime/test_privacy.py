"""What a run sends and what it leaves behind, with a toy Whisper so that ONNX Runtime really loads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import TEST, command, run

import ulimi

# Every Python process imports this as it starts, helper processes included.
SITE_CUSTOMIZE = """
import os, sys

def watch(event, arguments):
    telemetry_on = event == "import" and arguments[0] == "onnxruntime" and not os.environ.get("ORT_DISABLE_TELEMETRY")
    if telemetry_on or event in ("socket.__new__", "socket.getaddrinfo"):
        with open(os.environ["WATCH_LOG"], "a") as log:
            print(event, arguments[0], file=log)
        raise PermissionError(event)

sys.addaudithook(watch)
"""


def files_under(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def encoder_model(whisper_folder, tmp_path_factory):
    settings = {"encoder": str(whisper_folder), "telephone": False, "folds": 0}
    ulimi.train(TEST, settings=settings, jobs=1).save(path := tmp_path_factory.mktemp("toy") / "toy.ulimi")
    return path


@pytest.fixture(scope="module")
def account(tmp_path_factory):
    """The environment of a new account that has opted out of nothing, and whose folders are all under `home`."""
    tmp_path = tmp_path_factory.mktemp("account")
    home = tmp_path / "home"
    (home / "tmp").mkdir(parents=True)
    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    return {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PATH": os.environ["PATH"],
        "PYTHONPATH": os.pathsep.join([str(tmp_path), str(Path(ulimi.__file__).parents[1])]),
        "WATCH_LOG": str(tmp_path / "watch.log"),
    }


@pytest.fixture(scope="module")
def encoders(encoder_model, account):
    """The folder that `ulimi download` has filled."""
    return Path(run("download", "-m", encoder_model, env=account).stdout.split(" kept in ")[1].rstrip(".\n"))


def test_a_warm_run_opens_no_socket_and_writes_only_its_output(encoder_model, account, encoders):
    home, log = Path(account["HOME"]), Path(account["WATCH_LOG"])
    warm = files_under(home)
    assert warm
    assert all(path.is_relative_to(encoders) for path in warm)

    enough_for_a_helper = [TEST] * 6
    run("identify", *enough_for_a_helper, "-m", encoder_model, "-o", "found.csv", env=account, cwd=home)
    run("segment", TEST / "en/m3/0.opus", "-m", encoder_model, env=account, cwd=home)
    written = {path.name for path, _ in files_under(home).items() - warm.items()}
    assert written - {".found.csv.lock"} == {"found.csv", ".found.csv.json"}
    assert not log.exists(), log.read_text()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.usefixtures("encoders")
def test_native_code_opens_no_socket_either(encoder_model, account, tmp_path):
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket", "--output", tmp_path / "trace"]
    identify = command("identify", TEST / "en/m3/0.opus", "-m", encoder_model)
    subprocess.run([*trace, *identify], env=account, check=True, capture_output=True, timeout=300)
    assert "exited with 0" in (calls := (tmp_path / "trace").read_text())
    assert "socket(" not in calls


@pytest.mark.parametrize("first", ["pass", "import huggingface_hub.constants"], ids=["before", "after its import"])
def test_the_hub_client_reports_nothing(first, account):
    code = (
        f"{first}; from ulimi.runtime.privacy import disable_telemetry; disable_telemetry(); "
        "from huggingface_hub import constants; print(constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=account, text=True) == "True\n"
