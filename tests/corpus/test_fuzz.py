"""Whatever a list holds, it is read or a UlimiError says why not."""

import pytest
from fuzz_helpers import answers_or_explains, mutated
from hypothesis import given
from hypothesis import strategies as st

import ulimi
from ulimi.common.languages import find_language

LAYOUTS = {
    "list.csv": b"path,language,speaker,channel,start,end\na.wav,sw,x,0,1,2\nb.wav,en-GB,y,,,\n",
    "list.tsv": b"file\tlang\toffset_ms\tduration\tfrom\tto\tsplit\na.wav\tsw\t1,200\t0:02\t3\t4\ttrain\n",
    "list.json": b'{"audio_filepath": "a.wav", "label": "sw", "duration": 2.5, "offset": 1}\n',
    "wav.scp": b"r a.wav\n",
    "utt2lang": b"u sw\n",
    "segments": b"u r 0.5 -1 0\n",
}


@pytest.mark.parametrize("name", LAYOUTS)
@given(data=st.data())
def test_corpus_layouts(tmp_path, name, data):
    for each, content in LAYOUTS.items():
        (tmp_path / each).write_bytes(data.draw(mutated(content)) if each == name else content)
    with answers_or_explains():
        clips = ulimi.read_corpus(tmp_path / name if name.startswith("list") else tmp_path).clips
        assert all(clip.language and 0 <= clip.start < (clip.end or 1e99) for clip in clips)


@given(st.text(max_size=20) | st.from_regex(r"[a-z]{2,3}(-[a-zA-Z0-9]{2,8}){0,3}", fullmatch=True))
def test_labels(label):
    with answers_or_explains():
        assert find_language(label, ["en", "sw"]) in ("en", "sw")
