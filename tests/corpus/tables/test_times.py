import numpy as np
import pytest
import soundfile
from conftest import TEST
from corpus_helpers import lines, spans

import ulimi
from ulimi.common.errors import CorpusError


def table(folder, header, *cells):
    rows = (f"a.wav,{language},{times}" for language, times in zip(("de", "es"), cells, strict=False))
    return lines(folder / "list.csv", [f"path,language,{header}", *rows])


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("start (s),end (s)", "0,8", "8,16"),
        ("start_sec,end_sec", "0,8", "8,16"),
        ("Start Time,End Time", "0:00:00,0:00:08", "0:00:08.000,0:16"),
        ("startTime,endTime", "0s,8s", "8000 ms,16 sec"),
        ("begin,stop", "0,8", "8,16"),
        ("tmin,tmax", "0,8", "8,1.6e1"),
        ("t_start,t_end", ",8", "8,16"),
        ("segment_start,segment_end", "0,8", "8,16"),
        ("from,to", "0,8", "8,16"),
        ("onset,offset", "0,8", "8,16"),
        ("offset,duration", "0,8", "8,8"),
        ("start,length", "0,8", "8,8"),
        ("end,dur", "8,8", "16,8"),
        ("start,end,duration", "0,8,16", "8,16,16"),
        ("start_ms,end_ms", "0,8000", "8000,16000"),
        ("Start [ms],End [ms]", '0,"8,000"', '"8,000","16,000"'),
        ("begin_ms,end_ms", "0,8.000", "8.000,16.000"),
        ("start_msec,end_msec", "0.000,8000.000", "8000.000,16000.000"),
        ("offset_ms,duration_s", "0,8", "8 000,8"),
        ("start_offset_ms,end_offset_ms", "0,8000", "8000,16000"),
        ("start_sample,end_sample", "0,64000", "64000,128000"),
        ("sample_start,sample_end,sampling_rate", "0,128000,16000", "128000,256000,16000"),
        ("Begin Time - hh:mm:ss.ms,Begin Time - msec,End Time - ss.msec", "0:00:00,0,8", "0:00:08,8000,16"),
        ("start (h:mm:ss),end (h:mm:ss)", '"0:00:00,000","0:00:08,000"', '"0:00:08,000","0:00:16,000"'),
    ],
)
def test_times_in_any_spelling_and_unit(tmp_path, header, first, second):
    soundfile.write(tmp_path / "a.wav", np.zeros(80), 8000)
    corpus = ulimi.read_corpus(table(tmp_path, header, first, second))
    assert [(clip.start, clip.end) for clip in corpus.clips] == [(0, 8), (8, 16)]
    assert corpus.notes == []


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("start_frame,end_frame", ["0,800"], "counts frames"),
        ("start,offset", ["0,8"], "end or a shift"),
        ("start,stop,duration", ["0,48000,3"], "unit in the headings"),
        ("start,start_ms", ["8,80000"], "could each be the start"),
        ("start_sample,end_sample", ["0,800"], "need the file's rate"),
        ("start,end", ["NA,8"], "Give both"),
        ("start", ["-5"], "not a time"),
        ("start", ["2024-03-01 10:00"], "not a time"),
        ("Anfang,Ende", ["0,8", "8,16"], "second language.*'Anfang', 'Ende'"),
    ],
)
def test_times_that_cannot_be_read_are_refused(tmp_path, header, cells, cause):
    with pytest.raises(CorpusError, match=rf"list\.csv.*{cause}"):
        ulimi.read_corpus(table(tmp_path, header, *cells))


@pytest.mark.parametrize(("header", "cells"), [("duration", "3"), ("from,to", "0711000111,0722000222")])
def test_columns_that_describe_the_call_leave_it_whole_and_are_named(tmp_path, header, cells):
    corpus = ulimi.read_corpus(table(tmp_path, header, cells))
    assert (corpus.clips[0].start, corpus.clips[0].end) == (0, None)
    assert repr(header.split(",")[0]) in corpus.notes[0]


def test_thousands_that_cannot_be_decimals(tmp_path):
    assert spans(table(tmp_path, "start,end", '"1,200.5",1 300')) == [(1200.5, 1300)]
    assert spans(table(tmp_path, "start,duration", '"1,200.5",10', '3,"1,500"')) == [(1200.5, 1210.5), (3, 1503)]
    assert spans(table(tmp_path, "start,end", "1.200,1.500", "NA,NA")) == [(1.2, 1.5), (0, None)]


def test_rows_can_name_a_stretch(model, tmp_path):
    path = TEST / "en/m3/0.opus"
    trials = model.evaluate(
        lines(tmp_path / "list.csv", ["path,language,start,end", f"{path},en,1,3", f"{path},en,99,"])
    ).trials
    assert np.isclose(trials[0].seconds, 1.8, atol=0.3)
    assert "ends before 99" in trials[1].error
