import csv
import io
import json
import os
import re
import signal
import subprocess

import audio_helpers
import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, command, json_lines, pcm, ringback, run, speech

from ulimi.audio.simulation.telephone import simulate_line

ENGLISH = speech("en")


def test_json_has_the_documented_fields(model_file):
    rows = json_lines(run("identify", TEST, "-m", model_file, "--format", "json", "--top", "1", "--closed-set"))
    assert [row["language"] for row in rows] == ["en", "en", "fr", "fr", "sw", "sw"]
    row = rows[-1]
    fields = "path channel status language name probability speech_seconds probabilities unknown_probability"
    assert [*row] == fields.split()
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


@pytest.mark.parametrize(
    "wrong", [["--languages", "xx"], ["--prior", "en=2"], ["--jobs", "0"], ["--track", "-1"], ["--nonsense"]]
)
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


def identify_as(form, model_file, *arguments):
    return run("identify", "-m", model_file, "--format", form, *arguments).stdout


def test_a_guess_is_uncertain_in_every_format(model_file):
    clip, strict = TEST / "en/m3/0.opus", ["--min-probability", "1"]
    row = json.loads(identify_as("json", model_file, clip, *strict))
    assert (row["status"], row["language"], row["probability"]) == ("uncertain", None, None)
    assert next(iter(row["probabilities"])) == "en"
    assert re.search(
        r"^uncertain .*\[nearest en 0\.\d\d", identify_as("table", model_file, clip, *strict), re.MULTILINE
    )
    assert re.search(r"\d +uncertain +0\.", run("segment", clip, "-m", model_file, *strict).stdout)
    figures = json_lines(run("evaluate", TEST, "-m", model_file, "--format", "json", *strict))
    assert figures[0]["named"] == 0


def test_nobody_is_shown_the_renormalised_probability(model_file):
    arguments = [TEST / "fr/m3/0.opus", "--languages", "en"]
    header, cells = csv.reader(io.StringIO(identify_as("csv", model_file, *arguments)))
    assert ",".join(header).startswith("path,channel,status,language,name,probability,speech_seconds,top,message,")
    row = dict(zip(header, cells, strict=True))
    unknown = float(row["unknown_probability"])
    assert (row["status"], row["top"]) == ("unknown", f"en {1 - unknown:.2f}")
    assert unknown > 0.5
    shown = identify_as("table", model_file, *arguments)
    assert f"[nearest en {1 - unknown:.2f}; none of the candidates {unknown:.2f}]" in shown


def test_repeated_languages_and_priors_add_up(model_file):
    clip = TEST / "en/m3/0.opus"
    repeated = ["--languages", "en", "--languages", "sw,fr", "--prior", "en=0.1", "--prior", "sw=0.7"]
    joined = ["--languages", "en,sw,fr", "--prior", "en=0.1,sw=0.7"]
    assert identify_as("json", model_file, clip, *repeated) == identify_as("json", model_file, clip, *joined)


def test_a_live_caller_who_stops_talking_gets_a_verdict(model_file):
    call = pcm(np.concatenate([ENGLISH[:24000], np.zeros(16000 * 20)]))
    live = ["--live", "--rate", "16000", "--target", "1", "--max-silence", "6", "--format", "json"]
    last = json_lines(run("identify", "-", "-m", model_file, *live, stdin=call))[-1]
    assert last["final"]
    assert 7 <= last["call_seconds"] <= 8.5


def test_each_track_is_named_in_tables_and_csv(model_file, tmp_path):
    tracks = [speech(language, rate=audio_helpers.RATE) for language in ("en", "sw")]
    (film := tmp_path / "film.mka").write_bytes(audio_helpers.encode("matroska", "flac", *tracks))
    rows = csv.DictReader(io.StringIO(identify_as("csv", model_file, film, "--track", "all")))
    assert [(row["track"], row["language"]) for row in rows] == [("0", "en"), ("1", "sw")]
    assert re.search(r"^sw .*film.mka, track 1$", identify_as("table", model_file, film, "--track", "1"), re.MULTILINE)
    header, first, *_ = run("segment", film, "-m", model_file, "--track", "1", "--closed-set").stdout.splitlines()
    assert (header.split()[-1], first.split()[-1]) == ("track", "1")
