import shutil
from collections import namedtuple

import datasets
import pandas as pd
import pyarrow as pa
import pytest
from conftest import TEST
from curation_helpers import ENGLISH, FIXTURES, SWAHILI, VOICES

import ulimi
from ulimi.audio.decode import read_audio
from ulimi.common.errors import CorpusError, UsageError
from ulimi.corpus.index import index_clip

SHARD = FIXTURES / "test-00000-of-00001.parquet"
RECORDS = [{"path": str(path), "language": path.parts[-3], "speaker": path.parts[-2]} for path in VOICES]
Record = namedtuple("Record", RECORDS[0])


def speech_keys(corpus):
    return [(each.language, each.speaker, index_clip(each, "trained").key) for each in ulimi.read_corpus(corpus).clips]


@pytest.mark.parametrize(
    "make",
    [
        iter,
        pd.DataFrame,
        pa.Table.from_pylist,
        datasets.Dataset.from_list,
        lambda records: pd.DataFrame(records).set_index("path"),
        lambda records: (Record(**each) for each in records),
    ],
)
def test_records_and_frames_are_read_as_a_table_is(make):
    assert ulimi.read_corpus(make(RECORDS)).clips == ulimi.read_corpus(TEST).clips


def test_a_frames_missing_values_and_floats():
    frame = pd.DataFrame(
        {"file": ["a.wav", "b.wav"], "lang": ["nan", "sw"], "channel": [None, 1], "speaker": [pd.NA, "x"]}
    )
    clips = ulimi.read_corpus(frame.assign(start=pd.to_timedelta([None, "1.5s"]))).clips
    assert [(each.language, each.channel, each.speaker, each.start) for each in clips] == [
        ("nan", None, None, 0),
        ("sw", 1, "x", 1.5),
    ]


def test_audio_in_a_shard_a_dataset_or_a_record_is_that_of_its_file(tmp_path):
    paths = [ENGLISH[0], SWAHILI[1]]
    files = [{"path": path, "label": path.parts[-3], "speaker": path.parts[-2]} for path in paths]
    encoded = [each | {"audio": each["path"].read_bytes(), "start": 60} for each in files]
    decoded = [each | {"audio": {"array": read_audio(each["path"])[0][0], "sampling_rate": 48000}} for each in files]
    pd.DataFrame(encoded).drop(columns="path").to_parquet(tmp_path / "pandas.parquet")
    dataset = datasets.Dataset.from_parquet(str(SHARD), cache_dir=str(tmp_path / "cache"))
    for corpus in (SHARD, tmp_path / "pandas.parquet", dataset, dataset.to_iterable_dataset(), encoded, decoded):
        assert speech_keys(corpus) == speech_keys(files)


def test_a_folder_of_shards_is_divided_by_their_names(tmp_path):
    (tmp_path / "data").mkdir()
    for name in ("train-00000-of-00001", "validation-00000-of-00001"):
        shutil.copy(SHARD, tmp_path / f"data/{name}.parquet")
    assert [each.path.name for each in ulimi.read_corpus(tmp_path).clips] == [
        f"train-00000-of-00001.parquet#{row}" for row in (0, 1)
    ]


def test_a_shard_or_records_can_be_evaluated_and_prepared(model, tmp_path):
    assert model.evaluate(SHARD, include_seen=True).accuracy == 1
    records = ({"audio": path.read_bytes(), "language": path.parts[-3]} for path in ENGLISH)
    assert {cut.source.language for cut in ulimi.prepare(records, tmp_path).sets["train"]} == {"en"}


@pytest.mark.parametrize(
    ("corpus", "error", "cause"),
    [
        ([{"path": "a.wav"}], CorpusError, "must have.*a language column"),
        ([{"path": "a.wav", "language": "sw"}, {"path": "b.wav"}], CorpusError, "row 1 has no language"),
        ([3], CorpusError, "not int"),
        ({"train": []}, UsageError, "not dict"),
    ],
)
def test_bad_records_name_the_cause(corpus, error, cause):
    with pytest.raises(error, match=cause):
        ulimi.read_corpus(corpus)
