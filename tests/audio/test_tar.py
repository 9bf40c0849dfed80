import io
import json
import tarfile

import pytest
from conftest import TEST

import ulimi

LANGUAGES = ["sw", "en", "fr"]


def write_shard(path, languages=LANGUAGES):
    with tarfile.open(path, "w") as shard:
        for number, language in enumerate(languages):
            about = json.dumps({"language": language, "speaker": "m3"}).encode()
            audio = (TEST / language / "m3/0.opus").read_bytes()
            for name, data in {
                f"./a/{number}.json": about,
                f"./a/{number}.opus": audio,
                f"._{number}.opus": b"x",
            }.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    return path


def test_members_get_the_answers_of_their_files_and_a_changed_shard_is_read_again(model, tmp_path):
    shard = write_shard(tmp_path / "train.tar")
    results = list(model.identify_all(shard, jobs=1))
    assert [each.path for each in results] == [f"{shard}#a/{number}.opus" for number in range(3)]
    assert [each.probabilities for each in results] == [
        model.identify(TEST / language / "m3/0.opus").probabilities for language in LANGUAGES
    ]
    assert list(model.identify_all(tmp_path, skip=[results[0].path], jobs=1)) == results[1:]
    write_shard(shard, ["fr"])
    assert model.identify(results[0].path).language == "fr"
    with pytest.raises(ulimi.UlimiError, match="no such file"):
        model.identify(results[1].path)


def test_a_shard_is_a_corpus_and_so_is_its_checked_table(model, tmp_path):
    shard = write_shard(tmp_path / "train.tar")
    checked = ulimi.check(shard, table := tmp_path / "checked.csv", model=model, jobs=1)
    assert [(row.heard, row.verdict) for row in checked.rows] == [(language, "match") for language in LANGUAGES]
    assert ulimi.read_corpus(table).clips == ulimi.read_corpus(shard).clips
    with pytest.raises(ulimi.UlimiError, match="no tar shards"):
        ulimi.check(shard, keep=tmp_path / "kept.tar", model=model)


@pytest.mark.parametrize("size", [0, 1024, 3000])
def test_a_shard_that_is_cut_short_is_an_error(model, tmp_path, size):
    shard = write_shard(tmp_path / "train.tar")
    shard.write_bytes(shard.read_bytes()[:size])
    [result] = model.identify_all(shard, jobs=1)
    assert (result.status, result.path) == ("error", str(shard))
    assert "cut short" in result.message
