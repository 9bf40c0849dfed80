import csv
import io
import shutil

import numpy as np
import pysubs2
import pytest
import soundfile
from conftest import TEST, json_lines, run, speech

import ulimi
from ulimi.inference.results import Segment, subtitles


@pytest.fixture
def heap(tmp_path):
    (folder := tmp_path / "heap").mkdir()
    soundfile.write(folder / "a.wav", np.concatenate([speech("en"), speech("sw")]), 16000)
    soundfile.write(folder / "b.wav", np.zeros(16000), 16000)
    (folder / "c.opus").write_text("still being copied")
    shutil.copy(TEST / "fr/m3/0.opus", folder / "d.opus")
    return folder


def test_a_batch_resumes_inside_a_recording_and_retries_its_errors(model_file, heap):
    def rows(*more, status=0):
        run(
            "segment",
            "heap",
            "-m",
            model_file,
            "--closed-set",
            "-j",
            1,
            "-o",
            output,
            *more,
            status=status,
            cwd=heap.parent,
        )
        found = csv.DictReader(output.read_text().splitlines())
        return [(row["path"].removeprefix("heap/"), row["language"] or row["status"]) for row in found]

    output = heap.parent / "out.csv"
    first = [("a.wav", "en"), ("a.wav", "sw"), ("b.wav", "no_speech"), ("c.opus", "error"), ("d.opus", "fr")]
    assert rows(status=1) == first
    whole = output.read_text()
    output.write_text("".join(whole.splitlines(keepends=True)[:-4]))  # as if killed after the first segment
    assert rows("--resume", status=1) == first
    assert output.read_text() == whole
    shutil.copy(TEST / "sw/m3/0.opus", heap / "c.opus")
    assert rows("--resume") == [*first[:3], ("c.opus", "sw"), first[4]]
    clips = ulimi.read_corpus(output).clips
    assert [(clip.language, clip.start > 5) for clip in clips[:2]] == [("en", False), ("sw", True)]


def test_a_batch_on_standard_output_has_only_segments_and_names_each_recording(model, model_file, heap):
    arguments = ["-m", model_file, "--closed-set", "-j", 1, "--format"]
    done = run("segment", heap, *arguments, "json", status=1)
    timelines = list(model.segment_all(heap, closed_set=True, jobs=1))
    assert [(row["path"], row["start"], row["language"]) for row in json_lines(done)] == [
        (each.path, segment.start, segment.language) for each in timelines for segment in each.segments
    ]
    assert timelines[0].segments == model.segment(heap / "a.wav", closed_set=True, jobs=1)
    assert timelines[2].error in done.stderr
    assert "b.wav holds no speech" in done.stderr
    namesakes = [TEST / "en/m3/0.opus", TEST / "fr/m3/0.opus"]
    assert len({line.split()[1] for line in run("segment", *namesakes, *arguments, "rttm").stdout.splitlines()}) == 2
    header, *table = run("segment", *namesakes, *arguments, "table").stdout.splitlines()
    assert [line[header.index("path") :] for line in table] == list(map(str, namesakes))
    assert "one recording" in run("segment", heap, *arguments, "srt", status=2).stderr


@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_another_library_reads_the_subtitles(form):
    segments = [Segment(0.25, 59.9996, "en", 0.9, None), Segment(3661.5, 3670, None, 0.2, 1, "unknown")]
    cues = pysubs2.SSAFile.from_string(subtitles(segments, form))
    assert cues.format == form
    assert [(cue.start, cue.end, cue.text) for cue in cues] == [
        (250, 60_000, "en"),
        (3_661_500, 3_670_000, "unknown (channel 1)"),
    ]
    assert subtitles([Segment(0, 1, "<b>a\n\nb -->", 1, None)], form).endswith("\n&lt;b&gt;a b --&gt;\n\n")


def test_its_own_subtitles_come_back_as_spans(model_file, heap):
    arguments = ["segment", heap / "a.wav", "-m", model_file, "--closed-set", "-j", 1]
    run(*arguments, "-o", cues := heap / "a.vtt")
    rows = list(csv.DictReader(io.StringIO(run(*arguments, "--spans", cues, "--format", "csv").stdout)))
    assert [(row["index"], row["language"]) for row in rows] == [("0", "en"), ("1", "sw")]
    assert [round(float(row["start"]) * 1000) for row in rows] == [cue.start for cue in pysubs2.load(cues)]


@pytest.mark.parametrize("command", ["identify", "segment"])
def test_a_fallback_is_given_but_never_learnt_from(model_file, tmp_path, command):
    clips, output = [TEST / "en/m3/0.opus", TEST / "sw/m3/0.opus"], tmp_path / "out.csv"
    run(command, *clips, "-m", model_file, "-j", 1, "--languages", "en,fr", "--fallback", "French", "-o", output)
    rows = csv.DictReader(output.read_text().splitlines())
    assert {(row["status"], row["language"]) for row in rows} == {("ok", "en"), ("unknown", "fr")}
    corpus = ulimi.read_corpus(output)
    assert corpus.languages == ["en"]
    assert any("only a fallback" in note for note in corpus.notes)


def test_a_split_is_not_learnt_from_where_it_fell_back(model, heap):
    segments = ulimi.split_languages(
        heap / "a.wav", heap / "parts", model=model, languages="en,fr", fallback="fr", jobs=1
    )
    assert [(each.status, each.language) for each in segments] == [("ok", "en"), ("unknown", "fr")]
    assert ulimi.read_corpus(heap / "parts").languages == ["en"]
