import numpy as np
import pytest
import soundfile
from conftest import json_lines, ringback, run, speech


def test_the_timeline_in_every_format(model_file, tmp_path):
    first, second = np.tile(speech("en"), 2), np.tile(speech("sw"), 2)
    soundfile.write(path := tmp_path / "a debate.wav", np.concatenate([np.zeros(80000), first, second]), 16000)
    arguments = ["segment", path, "-m", model_file, "--closed-set", "--format"]
    one, two = json_lines(run(*arguments, "json"))
    assert (one["language"], two["language"], one["channel"]) == ("en", "sw", None)
    assert one["start"] == pytest.approx(5, abs=0.4)
    assert two["start"] == pytest.approx(5 + len(first) / 16000, abs=1.5)
    fields = run(*arguments, "rttm").stdout.splitlines()[0].split()
    assert fields == [
        "SPEAKER",
        "a_debate",
        "1",
        f"{one['start']:.2f}",
        fields[4],
        "<NA>",
        "<NA>",
        "en",
        "<NA>",
        "<NA>",
    ]
    assert run(*arguments, "audacity").stdout.splitlines()[1] == f"{two['start']:.2f}\t{two['end']:.2f}\tsw"


def test_the_timeline_follows_each_channel(model):
    call = np.vstack([np.outer(speech("en"), [1, 0]), np.outer(speech("fr"), [0, 1])])
    assert [(each.channel, each.language) for each in model.segment(call, 16000, closed_set=True)] == [
        (0, "en"),
        (1, "fr"),
    ]
    assert model.segment(ringback(5), 8000) == []


def test_the_timeline_is_the_same_for_any_number_of_jobs(model):
    talk = np.concatenate([np.tile(speech(language), 3) for language in ("en", "sw", "fr")])
    call = np.vstack([np.outer(talk, [1, 0]), np.outer(speech("fr")[:32000], [0, 1])])
    alone = model.segment(call, 16000, closed_set=True, jobs=1)
    assert [(each.channel, each.language) for each in alone] == [(0, "en"), (0, "sw"), (0, "fr"), (1, "fr")]
    assert model.segment(call, 16000, closed_set=True, jobs=3) == alone
