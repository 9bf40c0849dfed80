import struct

import kaldiio
import numpy as np
import pytest
import soundfile
from conftest import SHARED, TEST, needs_shared, run, speech
from scipy.signal import lfilter

import ulimi
from ulimi.common.errors import UsageError
from ulimi.features import dynamics, prosody
from ulimi.features.extractors import Cepstra
from ulimi.features.htk import read_config
from ulimi.features.mfcc import Analysis, cepstra

RNG = np.random.default_rng(0)


def read_htk(path):
    data = path.read_bytes()
    frames, period, size, kind = struct.unpack(">iiHH", data[:12])
    return (period, kind), np.frombuffer(data, ">f4", frames * size // 4, 12).reshape(frames, -1)


@needs_shared
@pytest.mark.parametrize("name", ["phone", "brno-1", "brno-2", "brno-3", "brno-4", "brno-6"])
def test_output_equals_hcopy(name, tmp_path):
    folder = SHARED / "formats/htk"
    source = folder / ("phone.raw" if name == "phone" else "brno.wav")
    (written,) = ulimi.export_features([source], tmp_path, htk_config=folder / f"{name}.conf").files
    (header, frames), (expected_header, expected) = read_htk(written), read_htk(folder / f"{name}.htk")
    assert header == expected_header
    np.testing.assert_allclose(frames, expected, atol=1e-2)


def test_cepstra_equal_the_textbook_steps():
    frame = RNG.normal(300, 3000, 200)
    centred = frame - frame.mean()
    emphasised = np.append(0.03 * centred[0], centred[1:] - 0.97 * centred[:-1]) * np.hamming(200)
    magnitudes, mels = np.abs(np.fft.rfft(emphasised, 256))[1:128], 1127 * np.log1p(np.arange(1, 128) * 31.25 / 700)
    edges = np.linspace(0, 1127 * np.log1p(4000 / 700), 28)
    logs = np.log([magnitudes @ np.interp(mels, edges[n : n + 3], [0, 1, 0]) for n in range(26)])
    expected = [
        np.sqrt(2 / 26) * logs @ np.cos(np.pi * i * (np.arange(26) + 0.5) / 26) * (1 + 11 * np.sin(np.pi * i / 22))
        for i in [*range(1, 13), 0]
    ]
    found = cepstra(frame / 32768, Analysis(zero_mean=True))
    np.testing.assert_allclose(found, [[*expected, np.log(centred @ centred)]], atol=1e-3)


def test_deltas_of_a_ramp_are_its_slope():
    ramp = 3.0 * np.arange(20)[:, None]
    for plain in (False, True):
        np.testing.assert_allclose(dynamics.deltas(ramp, plain=plain)[2:-2], 3)


def test_shifted_deltas_follow_their_definition():
    frames = RNG.normal(size=(40, 5))
    expected = np.concatenate([frames[10 + 3 * i + 2] - frames[10 + 3 * i - 2] for i in range(4)])
    np.testing.assert_allclose(dynamics.shifted_deltas(frames, 2, 3, 4)[10], expected)


def test_rasta_is_the_thesis_filter_and_removes_a_channel():
    frames = np.pad(RNG.normal(size=(60, 2)), [(8, 8), (0, 0)])
    expected = lfilter(0.1 * np.array([2, 1, 0, -1, -2]), [1, -0.98], frames, axis=0)[4:]
    np.testing.assert_allclose(dynamics.rasta(frames + 7)[:-4], expected, atol=1e-9)


def test_deltas_are_taken_before_silence_is_dropped():
    samples, mask = speech("en")[:64000], np.arange(100) % 20 < 10
    everything = Cepstra(normalise="none", margins=True).extract(samples, mask)
    np.testing.assert_array_equal(
        Cepstra(normalise="none").extract(samples, mask), everything[everything[:, -1] > 0, :-1]
    )


@pytest.mark.parametrize("hertz", [90, 150, 260])
def test_pitch_of_a_known_voice(hertz):
    time = np.arange(8000) / 8000
    found, periodicity = prosody.pitch(sum(np.sin(2 * np.pi * n * hertz * time) / n for n in range(1, 8)))
    np.testing.assert_allclose(found[5:-5], hertz, rtol=0.02)
    assert periodicity[5:-5].min() > 0.9


def test_the_residual_is_what_excited_the_filter():
    source = RNG.normal(size=400)
    left = prosody.residual(lfilter([1], [1, -1.3, 0.8], source)[None, 190:])[0]
    assert np.corrcoef(left, source[200:])[0, 1] > 0.93


def test_every_format_holds_the_same_frames(tmp_path):
    soundfile.write(source := tmp_path / "one call.wav", speech("en"), 16000)
    for form in ("htk", "npy", "kaldi"):
        run("features", source, "-o", tmp_path, "--format", form, "--kind", "SDC_10-1-3-3")
    (period, kind), frames = read_htk(tmp_path / "one call.htk")
    assert (period, kind, frames.shape[1]) == (100000, 9, 30)
    np.testing.assert_array_equal(np.load(tmp_path / "one call.npy"), frames)
    np.testing.assert_array_equal(kaldiio.load_scp(str(tmp_path / "feats.scp"))["one_call"], frames)


def test_two_inputs_with_one_stem_overwrite_nothing(tmp_path):
    for name, seconds in [("a.wav", 1), ("a.flac", 2)]:
        soundfile.write(tmp_path / name, speech("en")[: 16000 * seconds], 16000)
    exported = ulimi.export_features([tmp_path / "a.wav", tmp_path / "a.flac"], tmp_path / "out", format="npy")
    assert len(np.load(exported.files[0])) == 98
    assert "a.flac" in exported.errors[0]


@pytest.mark.parametrize(
    "line", ["TARGETKIND = PLP", "SAVECOMPRESSED = T", "WARPFREQ = 1.1", "NUMCHAN = 20", "ESCALE = x"]
)
def test_a_setting_that_cannot_be_honoured_is_named(tmp_path, line):
    (config := tmp_path / "config").write_text(f"HPARM: usepower = t # fine\n{line}\n")
    with pytest.raises(UsageError, match=line.split()[0]):
        read_config(config)


def test_a_corpus_that_repeats_its_stems_keeps_its_folders(tmp_path):
    exported = ulimi.export_features(TEST, tmp_path, format="kaldi")
    assert (exported.errors, exported.files[0]) == ([], tmp_path / "en/f3/0.ark")
    assert kaldiio.load_scp(str(tmp_path / "feats.scp"))["sw-m3-0"].shape[1] == 26


@pytest.mark.parametrize(("form", "earlier"), [("npy", "b.npy"), ("htk", "b-0.htk"), ("kaldi", "feats.scp")])
def test_an_earlier_export_is_refused_before_any_work_unless_forced(tmp_path, form, earlier):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", speech("en")[:8000], 16000)
    (folder := tmp_path / "out").mkdir()
    (folder / earlier).write_text("earlier")
    with pytest.raises(UsageError, match=f"{earlier} exists. Add --force"):
        ulimi.export_features(tmp_path, folder, format=form)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {earlier: "earlier"}
    exported = ulimi.export_features(tmp_path, folder, format=form, force=True)
    assert (len(exported.files), exported.errors) == (2, [])
