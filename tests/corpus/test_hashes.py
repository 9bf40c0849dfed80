"""A model is made to be handed on, so only its owner can ask it who was in its corpus."""

import numpy as np
import safetensors.numpy
from conftest import ROOT, TRAIN

import ulimi
from ulimi.corpus.clip import Corpus
from ulimi.corpus.hashes import speaker_hashes

FEW = Corpus(ulimi.read_corpus(TRAIN).clips[::10])


def reveals_a_speaker(path):
    """By the attack on format 2: hash a guessed name with the file's salt, and look for it in any array."""
    guess = speaker_hashes(ulimi.load(path).seen.salt, "en", "m1")
    return any(guess.tobytes() in array.tobytes() for array in safetensors.numpy.load_file(path).values())


def test_the_owner_catches_seen_speakers_and_nobody_else_can(model_file, tmp_path, monkeypatch):
    assert not reveals_a_speaker(model_file)
    owners = ulimi.load(model_file).evaluate(FEW)
    assert {trial.seen for trial in owners.trials} == {"audio"}
    assert not any("key" in note for note in owners.notes)

    monkeypatch.setenv("ULIMI_KEY_FILE", str(tmp_path / "another"))
    strangers = ulimi.load(model_file).evaluate(FEW)
    assert {trial.seen for trial in strangers.trials} == {None}
    assert "another account's key" in strangers.notes[-1]


def test_saving_an_older_model_again_closes_its_leak(tmp_path):
    old = ROOT / "tests/models/v2/gmm.ulimi"
    assert reveals_a_speaker(old)
    ulimi.load(old).save(tmp_path / "new.ulimi")
    assert not reveals_a_speaker(tmp_path / "new.ulimi")
    for path in (old, tmp_path / "new.ulimi"):
        assert ulimi.load(path).evaluate(FEW).figures.seen_clips == len(FEW.clips)


def test_the_key_is_private_and_a_home_that_cannot_hold_it_leaks_nothing(model, tmp_path, monkeypatch):
    monkeypatch.setenv("ULIMI_KEY_FILE", str(key := tmp_path / "data/key"))
    model.save(tmp_path / "first.ulimi")
    assert key.stat().st_mode & 0o777 == 0o600
    assert bytes.fromhex(key.read_text()) not in (tmp_path / "first.ulimi").read_bytes()

    monkeypatch.setenv("ULIMI_KEY_FILE", str(key / "under a file"))
    model.save(tmp_path / "second.ulimi")
    assert not reveals_a_speaker(tmp_path / "second.ulimi")
    first, second = (
        np.concatenate([*ulimi.load(tmp_path / name).seen.hashes.values()]) for name in ("first.ulimi", "second.ulimi")
    )
    assert len(first) == len(second) and not np.isin(first, second).any()
