import shutil

import kaldiio
import numpy as np
import pandas as pd
import pytest
from conftest import TEST
from curation_helpers import ENGLISH, FRENCH, VOICES, broken, call, silence, table_rows

import ulimi
from ulimi.common.errors import UlimiError, UsageError


def test_vectors_are_nearest_in_their_own_language_and_equal_those_of_one_file(model):
    embeddings = ulimi.embed(TEST, model=model)
    assert embeddings.paths == list(map(str, VOICES))
    cosines = embeddings.vectors @ embeddings.vectors.T
    np.testing.assert_allclose(np.diag(cosines), 1, atol=1e-5)
    assert (cosines - 2 * np.eye(6)).argmax(axis=1).tolist() == [1, 0, 3, 2, 5, 4]
    np.testing.assert_allclose(model.embed(VOICES[0]), embeddings.vectors[0], atol=0.02)
    assert model.embed(np.zeros(8000), 8000) is None


def test_bytes_can_be_embedded(model):
    encoded = ulimi.embed((path.read_bytes() for path in VOICES[:2]), model=model)
    np.testing.assert_array_equal(encoded.vectors, ulimi.embed(VOICES[:2], model=model).vectors)


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".ark"])
def test_each_format_has_the_paths_and_a_row_for_a_bad_file(model, tmp_path, suffix):
    good = [shutil.copy(path, tmp_path / name) for path, name in zip(VOICES, ["a b.opus", "a_b.opus"], strict=False)]
    files = [silence(tmp_path / "quiet.wav"), good[0], broken(tmp_path / "bad.wav"), good[1]]
    embeddings = ulimi.embed(files, output := tmp_path / f"out{suffix}", model=model)
    rows = table_rows(tmp_path / "out.paths.tsv")
    assert [row["status"] for row in rows] == ["no_speech", "ok", "error", "ok"]
    assert (len(embeddings.errors), embeddings.no_speech) == (1, [str(files[0])])
    if suffix == ".ark":
        index = kaldiio.load_scp(str(tmp_path / "out.scp"))
        stored = [index[row["key"]] for row in rows[1::2]]
        assert len(dict(kaldiio.load_ark(str(output)))) == 2
    elif suffix == ".npz":
        stored = np.load(output)["vectors"]
        assert np.load(output)["paths"].tolist() == list(map(str, good))
    else:
        stored = np.load(output)[[int(row["row"]) for row in rows[1::2]]]
    np.testing.assert_array_equal(stored, embeddings.vectors)
    with pytest.raises(UsageError, match="--force"):
        ulimi.embed(files, output, model=model)


def test_each_talker_has_a_vector_and_repeated_rows_stay(model, tmp_path):
    paths = [FRENCH[0], silence(tmp_path / "quiet.wav"), call(tmp_path / "call.wav"), ENGLISH[0], FRENCH[0]]
    embeddings = ulimi.embed(pd.DataFrame({"path": paths}), tmp_path / "out.npz", model=model)
    assert embeddings.positions == [0, 2, 2, 3, 4]
    french, agent, caller, english, again = embeddings.vectors
    assert min(agent @ english, caller @ french) > 0.8 > agent @ caller
    np.testing.assert_array_equal(french, again)
    assert np.load(tmp_path / "out.npz")["channels"].tolist() == [-1, 0, 1, -1, -1]
    assert [row["channel"] for row in table_rows(tmp_path / "out.paths.tsv")] == ["", "", "0", "1", "", ""]


def test_a_full_disk_leaves_every_earlier_file(model, tmp_path, monkeypatch):
    ulimi.embed(VOICES[:1], tmp_path / "out.ark", model=model)
    earlier = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("ulimi.runtime.files.table_line", full_disk)
    with pytest.raises(UlimiError) as caught:
        ulimi.embed(VOICES[:2], tmp_path / "out.ark", model=model, force=True)
    assert str(caught.value).startswith(f"cannot write {tmp_path / 'out.paths.tsv'}: No space")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == earlier
    with pytest.raises(UsageError, match="also an input"):
        ulimi.embed(tmp_path / "out.paths.tsv", tmp_path / "out.ark", model=model, force=True)
