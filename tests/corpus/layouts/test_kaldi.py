import pytest
from corpus_helpers import lines

import ulimi
from ulimi.common.errors import CorpusError


def test_a_kaldi_command_is_never_run(tmp_path):
    lines(tmp_path / "wav.scp", [f"a touch {tmp_path}/ran |"])
    lines(tmp_path / "utt2lang", ["a sw"])
    with pytest.raises(CorpusError, match="shell command"):
        ulimi.read_corpus(tmp_path)
    assert not (tmp_path / "ran").exists()


def kaldi(folder, **files):
    defaults = {"wav.scp": ["rec a.wav"], "utt2lang": ["u1 de", "u2 es"], "segments": ["u1 rec 0 8", "u2 rec 8 -1"]}
    for name, rows in (defaults | files).items():
        lines(folder / name, rows)
    return ulimi.read_corpus(folder)


def test_the_fifth_field_is_the_channel(tmp_path):
    clips = kaldi(tmp_path, segments=["u1 rec 0 8 1", "u2 rec 8 -1 -1"]).clips
    assert [(clip.channel, clip.start, clip.end) for clip in clips] == [(1, 0, 8), (None, 8, None)]


@pytest.mark.parametrize(("segment", "cause"), [("u1 rec 0 8 x", "not a channel"), ("u1 rec 0 8 0 0", "at most")])
def test_a_bad_segment_names_its_utterance(tmp_path, segment, cause):
    with pytest.raises(CorpusError, match=f"u1.*{cause}"):
        kaldi(tmp_path, segments=[segment])


def test_speakers_may_come_from_spk2utt_and_languages_from_recordings(tmp_path):
    corpus = kaldi(tmp_path, spk2utt=["ann u1", "u2 u2"], utt2lang=["rec de", "lost es"])
    assert [(clip.language, clip.speaker) for clip in corpus.clips] == [("de", "ann"), ("de", None)]
    assert "1 utterance with no audio, such as lost" in corpus.notes[0]
