import io

import numpy as np
import pytest
from audio_helpers import encode, pitch, tone, written

from ulimi.audio.decode import open_audio, read_audio
from ulimi.audio.ffmpeg.ogg import number_links


@pytest.fixture(scope="module")
def links():
    vorbis = written(tone(300, 3, 44100), 44100, "OGG")
    stereo = written([tone(500, 3, 22050)] * 2, 22050, "OGG")
    return [vorbis, stereo, encode("ogg", "libopus", tone(700, 3), tone(100, 3)), vorbis, vorbis]


@pytest.mark.parametrize("size", [1, 5, 13, 4096])
def test_links_are_found_however_the_bytes_arrive(links, size):
    chain, found = links[1] + links[2], [b"", b""]
    for link, piece in number_links(chain[at : at + size] for at in range(0, len(chain), size)):
        found[link] += piece
    assert found == links[1:3]


def test_every_link_is_read_and_can_be_sought(tmp_path, links):
    (path := tmp_path / "radio.ogg").write_bytes(b"".join(links))
    whole, rate = read_audio(io.BytesIO(path.read_bytes()))
    assert whole.shape[1] / rate == pytest.approx(15, abs=0.05)
    assert [pitch(part, rate) for part in np.array_split(whole[0], 5)] == [300, 500, 700, 300, 300]
    for start in (10, 2.5, 13.5, 4, 10):
        with open_audio(path) as audio:
            stretch = np.hstack([*audio.blocks(start, start + 1)])
        np.testing.assert_allclose(stretch, whole[:, round(start * rate) :][:, :rate], atol=0.03)


def test_a_chain_that_ends_in_a_link_s_headers_loses_nothing(links):
    with open_audio(io.BytesIO(links[0] + links[1][:100])) as audio:
        assert np.hstack([*audio.blocks()]).shape[1] == 3 * 44100
        assert audio.cut_short
