from types import SimpleNamespace

import numpy as np
import pytest
from curation_helpers import ENGLISH, FIXTURES, SWAHILI

from ulimi.audio.decode import read_audio
from ulimi.common.errors import AudioError

SHARD = FIXTURES / "test-00000-of-00001.parquet"
SAMPLES, RATE = read_audio(ENGLISH[0])
ENCODED = ENGLISH[0].read_bytes()


class Decoder:
    def get_all_samples(self):
        return SimpleNamespace(data=SAMPLES, sample_rate=RATE)


@pytest.mark.parametrize(
    "source",
    [
        ENCODED,
        memoryview(ENCODED),
        {"bytes": ENCODED, "path": "gone.opus"},
        {"bytes": None, "path": str(ENGLISH[0])},
        {"array": SAMPLES[0], "sampling_rate": RATE, "path": "gone.opus"},
        {"array": SAMPLES[0].tolist(), "sampling_rate": RATE},
        Decoder(),
        f"{SHARD}#0",
    ],
    ids=lambda source: type(source).__name__,
)
def test_every_kind_of_source_gives_the_same_samples(source):
    samples, rate = read_audio(source)
    assert rate == RATE
    np.testing.assert_array_equal(samples, SAMPLES)


def test_a_cells_name_says_how_to_read_audio_with_no_header():
    samples, rate = read_audio({"bytes": b"\xd5" * 800, "path": "call.alaw"})
    assert (samples.shape, rate) == ((1, 800), 8000)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        ({"text": "hello"}, "holds no audio"),
        ({"array": [0.0, 0.1]}, "sampling_rate"),
        ({"array": [[0.0], [0.1, 0.2]], "sampling_rate": 8000}, "not samples"),
        ({"array": ["a", "b"], "sampling_rate": 8000}, "type"),
        (f"{SHARD}#2", "#2: the shard has 2 rows"),
        ("missing.parquet#0", "missing.parquet#0: cannot read"),
    ],
)
def test_a_bad_source_names_the_cause(source, cause):
    with pytest.raises(AudioError, match=cause):
        read_audio(source)


def test_a_batch_takes_shards_cells_and_bytes(model, tmp_path):
    (damaged := tmp_path / "damaged.parquet").write_bytes(SHARD.read_bytes()[:-20])
    results = list(model.identify_all([SHARD, damaged, {"bytes": SWAHILI[0].read_bytes()}], jobs=1))
    assert [(each.path, each.language) for each in results] == [
        (f"{SHARD}#0", "en"),
        (f"{SHARD}#1", "sw"),
        (str(damaged), None),
        (None, "sw"),
    ]
    assert "damaged" in results[2].message
    assert [each.language for each in model.identify_all(ENCODED)] == ["en"]
    assert [each.language for each in model.identify_all(SHARD, skip=[f"{SHARD}#0"])] == ["sw"]
