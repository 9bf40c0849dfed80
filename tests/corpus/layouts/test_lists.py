import json

import pytest
from corpus_helpers import lines

import ulimi


@pytest.mark.parametrize("heading", ["Speaker Name", "speakerId", "spk_id", "SPKR", "talker", "client_id"])
def test_the_speaker_in_any_spelling(tmp_path, heading):
    corpus = ulimi.read_corpus(lines(tmp_path / "a.csv", [f"wav_path,Language Code,{heading}", "a.wav,sw,Ann"]))
    assert ([clip.speaker for clip in corpus.clips], corpus.notes) == (["Ann"], [])


def test_unused_columns_are_named_unless_they_only_describe(tmp_path):
    rows = ["id,path,language,sentence,gender,Sprecher,dialect,empty", "1,a.wav,sw,Habari,f,Ann,coast,"]
    (note,) = ulimi.read_corpus(lines(tmp_path / "a.csv", rows)).notes
    assert note.endswith("the columns 'Sprecher', 'dialect' are not used")


@pytest.mark.parametrize(
    ("header", "cells", "source", "call"),
    [
        ("source", "radio", "radio", None),
        ("dataset", "radio", "radio", None),
        ("source,source_start", "call.wav,2", None, "call.wav"),
        ("source,source_start,corpus", "call.wav,2,radio", "radio", "call.wav"),
    ],
)
def test_the_collection_is_not_the_recording_that_was_cut(tmp_path, header, cells, source, call):
    (clip,) = ulimi.read_corpus(lines(tmp_path / "a.csv", [f"path,language,{header}", f"a.wav,sw,{cells}"])).clips
    assert (clip.source, clip.call) == (source, call)


def test_a_manifests_keys_are_read_as_headings(tmp_path):
    entries = [
        {"audio_filepath": "a.wav", "label": "de", "duration": 8, "offset": 0, "text": "Hallo"},
        {"audio_filepath": "a.wav", "lang": "es", "start_time": 8, "end_time": 16, "spk_id": 7, "channel": 1},
        {"audio_filepath": "b.wav", "source_lang": "fr", "duration": 3, "offset": None, "side": "agent"},
    ]
    corpus = ulimi.read_corpus(lines(tmp_path / "manifest.json", map(json.dumps, entries)))
    assert [(clip.language, clip.speaker, clip.channel, clip.start, clip.end) for clip in corpus.clips] == [
        ("de", None, None, 0, 8),
        ("es", "7", 1, 8, 16),
        ("fr", None, None, 0, 3.05),
    ]
    assert corpus.notes == [f"{tmp_path / 'manifest.json'}: the column 'side' is not used"]


def test_common_voice_spontaneous_speech(tmp_path):
    for locale in ("de", "es"):
        header = "client_id\taudio_id\taudio_file\tduration_ms\tprompt\tlanguage\tsplit"
        row = f'voice-{locale}\t1\t1.mp3\t8000\t"Why?\t{locale}\ttrain'
        lines(tmp_path / f"sps-{locale}/ss-corpus-{locale}.tsv", [header, row])
        lines(tmp_path / f"sps-{locale}/audios/1.mp3", [])
    corpus = ulimi.read_corpus(tmp_path)
    assert [(clip.path, clip.language, clip.speaker, clip.end) for clip in corpus.clips] == [
        (tmp_path / f"sps-{locale}/audios/1.mp3", locale, f"voice-{locale}", None) for locale in ("de", "es")
    ]
    assert corpus.notes == []
    for part in ("sps-de", "sps-de/ss-corpus-de.tsv"):
        assert ulimi.read_corpus(tmp_path / part).clips == corpus.clips[:1]


def test_a_track_is_read_only_from_a_table_of_results(tmp_path):
    results = lines(tmp_path / "a.csv", ["path,status,language,track", "a.mkv,ok,en,0", "a.mkv,ok,fr,1"])
    assert [clip.track for clip in ulimi.read_corpus(results).clips] == [0, 1]
    labels = lines(tmp_path / "labels.csv", ["path,language,track,chosen", "a.mkv,en,1,"])
    assert ulimi.read_corpus(labels).clips[0].track == 1
    assert ulimi.read_corpus(lines(tmp_path / "b.csv", ["path,language,track", "a.mp3,en,7"])).clips[0].track is None
