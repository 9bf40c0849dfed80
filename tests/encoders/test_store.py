import os
import subprocess
import sys

from conftest import TEST, TRAIN, needs_whisper, run

import ulimi


def test_two_processes_build_one_whole_graph_after_an_interrupted_one(whisper_folder, tmp_path):
    code = "import sys; from ulimi.encoders.store import *; "
    code += "n = sys.argv[1]; open_encoder(n, find_revision(n), GraphSettings())"
    arguments, env = [sys.executable, "-c", code, whisper_folder], os.environ | {"ULIMI_CACHE": str(tmp_path)}
    subprocess.run(arguments, env=env, check=True)
    (graph,) = tmp_path.glob("encoders/*/graph.onnx")
    graph.write_bytes(b"half")
    graph.parent.rename(graph.parent.with_suffix(".part"))
    assert [each.wait() for each in [subprocess.Popen(arguments, env=env) for _ in range(2)]] == [0, 0]
    assert list(tmp_path.glob("encoders/*/graph.onnx")) == [graph]


def test_offline_with_no_cache_says_what_to_do(tmp_path):
    empty = {name: str(tmp_path / name) for name in ("ULIMI_CACHE", "HF_HOME", "HF_HUB_CACHE")}
    done = run("train", TRAIN, "-o", tmp_path / "m.ulimi", status=1, env=os.environ | empty | {"HF_HUB_OFFLINE": "1"})
    assert "hf download openai/whisper-small" in done.stderr
    assert "gmm-ubm" in done.stderr


@needs_whisper
def test_a_home_that_cannot_be_written_still_gets_its_encoder(tmp_path):
    (tmp_path / "file").touch()
    env = {name: value for name, value in os.environ.items() if not name.endswith(("_CACHE", "_HOME"))}
    small = ["--set", "encoder=openai/whisper-tiny", "--set", "folds=0", "--set", "telephone=false"]
    run("train", TEST, "-o", tmp_path / "m.ulimi", *small, env=env | {"HOME": str(tmp_path / "file")})
    assert ulimi.load(tmp_path / "m.ulimi").languages == ["en", "fr", "sw"]
