import numpy as np
import pytest
import soundfile
from conftest import speech

import ulimi
from ulimi.common.errors import UsageError


def test_each_side_of_a_call_is_cut_from_its_own_channel_and_force_leaves_nothing_stale(model, tmp_path):
    english, french = speech("en"), speech("fr")
    call = np.stack([np.pad(english, (0, len(french))), np.pad(french, (len(english), 0))])
    ulimi.split_languages(call, tmp_path, 16000, model=model)
    clips = ulimi.read_corpus(tmp_path).clips
    assert [(model.identify(clip.path).language, soundfile.info(clip.path).channels) for clip in clips] == [
        ("en", 1),
        ("fr", 1),
    ]
    ulimi.split_languages(speech("sw"), tmp_path, 16000, model=model, force=True)
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == ["metadata.csv", "sw"]
    [cut] = (tmp_path / "sw").iterdir()
    with pytest.raises(UsageError, match="input"):
        ulimi.split_languages(cut, tmp_path, model=model, force=True)
    assert cut.exists()
