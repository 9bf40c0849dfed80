import json
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import speech

import ulimi
from ulimi.corpus.spans import Span, read_spans

SRT = "1\n00:00:01,500 --> 00:00:04,000\nFrom 10:00:00.0 to 11:00:00.0\n\n2\n01:00:03,000 --> 01:00:05,250\n\n"
VTT = "WEBVTT\n\nNOTE a remark\n\nfirst\n00:01.500 --> 00:04.000 line:0\nHi\n\n01:00:03.000 --> 01:00:05.250\n<v A>Ho\n"
RTTM = ";; a remark\nSPEAKER call 1 1.5 2.5 <NA> <NA> A <NA> <NA>\nSPEAKER call 1 3603 2.25 <NA> <NA> B <NA> <NA>\n"
JSON = json.dumps({"segments": [{"start": 1.5, "end": 4, "speaker": "A"}, {"start": 3603, "end": 3605.25}]}, indent=1)


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(("name", "text"), [("a.srt", SRT), ("a.VTT", VTT), ("a.rttm", RTTM), ("a.json", JSON)])
def test_each_format_gives_the_same_spans(tmp_path, name, text, encoding, line_end):
    (tmp_path / name).write_text(text, encoding, newline=line_end)
    assert [span[:2] for span in read_spans(tmp_path / name)] == [(1.5, 4), (3603, 3605.25)]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.srt", SRT.replace("04,000", "04"), "line 2: the times"),
        ("a.srt", SRT.replace("04,000", "01,000"), "line 2 runs from 1.5 s to 1 s"),
        ("a.srt", "Just words", "has no cue"),
        ("a.rttm", RTTM.replace("call 1 1.5", "my call 1 1.5"), "line 2 is not RTTM"),
        ("a.rttm", RTTM.replace("call 1 1.5", "other 1 1.5"), "no recording named"),
        ("a.json", JSON.replace("1.5", "null"), "segment 1 has no start"),
        ("a.json", JSON[:-9], "is not JSON"),
        ("a.json", "{}", "no list of segments"),
        ("a.srt", SRT + "caf\udce9", "Save it as UTF-8"),
        ("a.doc", SRT, "no suffix"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text, "utf-8", "surrogateescape")
    with pytest.raises(ulimi.UlimiError, match=cause):
        read_spans(tmp_path / name)


def test_rttm_gives_the_recordings_own_turns_and_channels_only_where_they_vary(tmp_path):
    (path := tmp_path / "a.rttm").write_text(RTTM.replace("call 1 3603", "other 1 3603"))
    assert read_spans(path, "heap/call.wav") == [Span(1.5, 4, "A")]
    path.write_text(RTTM.replace("call 1 3603", "call 2 3603"))
    assert [span.channel for span in read_spans(path)] == [0, 1]


def test_each_span_gets_one_segment_in_its_own_order(model):
    english, swahili = np.tile(speech("en"), 3), np.tile(speech("sw"), 10)
    change = 3 + len(english) / 16000
    end = change + len(swahili) / 16000
    samples = np.concatenate([np.zeros(48000), english, swahili])
    spans = [(change, end), (0, 2), {"start": 3, "end": change}, SimpleNamespace(start=4, end=10), (5, 5), (900, 901)]
    segments = model.segment(samples, 16000, spans=spans, closed_set=True, jobs=1)
    assert [each.label for each in segments] == ["sw", "no_speech", "en", "en", "no_speech", "no_speech"]
    assert (segments[0].start, segments[0].end) == (change, end)
    [quiet] = model.segment(samples[:64000], 16000, spans=[(0, 2)], fallback="fr", jobs=1)
    assert (quiet.status, quiet.language) == ("no_speech", "fr")
    with pytest.raises(ulimi.UlimiError, match="this recording's"):
        model.segment(samples[:64000], 16000, spans=[(3000, 8000)], jobs=1)


def test_a_span_of_a_call_is_named_from_whoever_speaks_in_it(model):
    english, swahili = speech("en"), speech("sw")
    call = np.stack([np.concatenate([english, 0 * swahili]), np.concatenate([0 * english, swahili])])
    change = len(english) / 16000
    spans = [(0, change), (change, 99), Span(0, 99, channel=0), Span(0, 99, channel=1)]
    segments = model.segment(call, 16000, spans=spans, closed_set=True, jobs=1)
    assert [(each.channel, each.language) for each in segments] == [(0, "en"), (1, "sw")] * 2
