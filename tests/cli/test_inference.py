import csv
import inspect
import io
import os
import signal
import subprocess

import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, command, json_lines, ringback, run, speech

from ulimi.audio.telephone import simulate_line
from ulimi.cli.serve import serve
from ulimi.cli.studies import prepare
from ulimi.corpus.prepare import Cutting
from ulimi.server.config import Config

ENGLISH = speech("en")


def test_json_has_the_documented_fields(model_file):
    rows = json_lines(run("identify", TEST, "-m", model_file, "--format", "json", "--top", "1", "--closed-set"))
    assert [row["language"] for row in rows] == ["en", "en", "fr", "fr", "sw", "sw"]
    row = rows[-1]
    assert [*row] == ["path", "channel", "status", "language", "name", "probability", "speech_seconds", "probabilities"]
    assert (row["path"], row["channel"], row["status"], row["name"]) == (
        str(TEST / "sw/m3/0.opus"),
        None,
        "ok",
        "Swahili",
    )
    assert row["probabilities"].keys() == {"en", "fr", "sw"}


@pytest.mark.parametrize(
    "samples",
    [
        np.clip(8 * ENGLISH, -1, 1),
        ENGLISH / 1000,
        ENGLISH / 2 + 0.4,
        (ENGLISH * 32767).astype("i2"),
        np.tile(ENGLISH, (6, 1)).T,
        np.stack([ENGLISH, -ENGLISH]),
        np.stack([0 * ENGLISH, ENGLISH]),
        np.concatenate([ringback(40, 16000), ENGLISH]),
        simulate_line(ENGLISH, 16000, np.random.default_rng(0)),
    ],
    ids=["clipped", "quiet", "offset", "integers", "six", "inverted", "one side", "late", "telephone"],
)
def test_awkward_audio_keeps_its_language(model, samples):
    result = model.identify(samples, 16000, closed_set=True)
    assert (result.language, result.channel) == ("en", None)


@pytest.mark.parametrize("samples", [np.zeros(1), np.zeros(16000), ENGLISH[8000:9600], ringback(9, 16000)])
def test_no_speech_gets_no_language(model, samples):
    result = model.identify(samples, 16000)
    assert (result.status, result.language, result.probabilities) == ("no_speech", None, {})


def test_each_side_of_a_call_gets_a_result(model):
    call = np.vstack([np.outer(ENGLISH, [1, 0.03]), np.outer(speech("sw"), [0.03, 1])])
    sides = model.identify(call, 16000, closed_set=True).channels
    assert [(side.channel, side.language) for side in sides] == [(0, "en"), (1, "sw")]


def test_speech_outside_the_candidates_is_unknown(model):
    result = model.identify(speech("fr"), 16000, languages=["sw", "en"])
    assert (result.status, result.language, result.probabilities.keys()) == ("unknown", None, {"sw", "en"})


def test_a_long_file_is_heard_to_its_end_and_a_mixture_is_reported(model):
    samples = np.concatenate([np.tile(ENGLISH, 5), np.tile(speech("sw"), 8)])
    result = model.identify(samples, 16000, closed_set=True)
    assert (result.language, [*result.mixed]) == ("sw", ["sw", "en"])
    assert result.probability < 0.75
    assert not model.identify(np.tile(ENGLISH, 5), 16000).mixed


def test_bad_files_do_not_stop_a_batch(model_file, tmp_path):
    soundfile.write(good := tmp_path / "-é: good.wav", ENGLISH, 16000)
    soundfile.write(tmp_path / "nan.wav", np.full(999, np.nan), 8000, "FLOAT")
    for name, content in {"empty": b"", "text": b"hello" * 99, "cut": good.read_bytes()[:100]}.items():
        (tmp_path / f"{name}.wav").write_bytes(content)
    names = ["nan.wav", "empty.wav", "text.wav", "cut.wav", "missing.wav", good.name, "-"]
    done = run(
        "identify", "-m", model_file, "--format", "json", "--", *names, status=1, cwd=tmp_path, stdin=good.read_bytes()
    )
    rows = json_lines(done)
    assert [row["path"] for row in rows] == names
    assert all(row["status"] == "error" and row["message"].startswith(row["path"]) for row in rows[:5])
    assert rows[5]["probabilities"] == rows[6]["probabilities"] != {}


def test_names_stay_text(model_file, tmp_path):
    names = ["=cmd().wav", "a\x1b[2J.wav", os.fsdecode(b"\xff.wav")]
    for name in names:
        soundfile.write(os.fsencode(tmp_path / name), ENGLISH, 16000, format="WAV")
    table = run("identify", *names, "-m", model_file, "--format", "csv", cwd=tmp_path).stdout
    assert next(csv.DictReader(io.StringIO(table)))["path"] == "'=cmd().wav"
    assert "\x1b" not in run("identify", *names, "-m", model_file, cwd=tmp_path).stdout


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_output_resumes_after_a_kill_and_is_never_overwritten(model_file, tmp_path, name):
    arguments = ["identify", TEST, "-m", model_file, "-o", output := tmp_path / name]
    run(*arguments)
    whole = output.read_bytes()
    assert "--resume" in run(*arguments, status=2).stderr
    marked = whole.replace(b"English", b"Kept it")  # rows that are skipped are not written again
    output.write_bytes(marked[:-150])
    run(*arguments, "--resume")
    assert output.read_bytes() == marked


@pytest.mark.parametrize("wrong", [["--languages", "xx"], ["--prior", "en=2"], ["--jobs", "0"], ["--nonsense"]])
def test_wrong_usage_exits_two(model_file, wrong):
    assert not run("identify", TEST, "-m", model_file, *wrong, status=2).stdout


@pytest.mark.parametrize("end", ["closed pipe", "interrupt"])
def test_it_stops_quietly(model_file, end):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command("identify", *[TRAIN] * 50, "-m", model_file, "--format", "json"), **pipes) as process:
        process.stdout.readline()
        if end == "interrupt":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
        assert process.wait(30) == (130 if end == "interrupt" else 1)
        assert not process.stderr.read().strip()


def test_info_and_recipes(model_file):
    assert "Swahili" in run("info", model_file).stdout
    assert json_lines(run("info", model_file, "--format", "json"))[0]["format_version"] == 1
    assert "gmm-thesis" in run("recipes").stdout
    assert "[[systems]]" in run("recipes", "hmm").stdout


@pytest.mark.parametrize(("function", "settings"), [(prepare, Cutting), (serve, Config)])
def test_the_commands_have_the_defaults_of_the_library(function, settings):
    """They are written twice, so that --help need not import the library."""
    own = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    shared = {name: own[name] for name in settings.model_fields if own.get(name) is not None}
    assert len(shared) >= 6
    assert shared == settings().model_dump(include=set(shared))
