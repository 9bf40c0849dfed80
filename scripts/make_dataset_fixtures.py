"""Write tests/corpus/fixtures with lhotse and `datasets` themselves, from examples/test.

Both need PyTorch for this, so the tests read these files and do not install it. Run from the repository's root:

    pip install lhotse datasets torchcodec && python scripts/make_dataset_fixtures.py
"""

from pathlib import Path

import datasets
import lhotse

FIXTURES = Path("tests/corpus/fixtures")
FILES = sorted(Path("examples/test").rglob("*.opus"))


def write_lhotse() -> None:
    recordings, supervisions = [], []
    for path in FILES:
        language, speaker = path.parts[2:4]
        recording = lhotse.Recording.from_file(path, f"{language}-{speaker}")
        recordings.append(recording)
        for number, start in enumerate((0.5, 3.5)):
            about = {"language": language, "speaker": speaker, "text": "..."}
            supervisions.append(lhotse.SupervisionSegment(f"{recording.id}-{number}", recording.id, start, 3, **about))
    manifests = lhotse.RecordingSet.from_recordings(recordings), lhotse.SupervisionSet.from_segments(supervisions)
    manifests[0].to_file(FIXTURES / "example_recordings_test.jsonl.gz")
    manifests[1].to_file(FIXTURES / "example_supervisions_test.jsonl.gz")
    cuts = lhotse.CutSet.from_manifests(*manifests)
    cuts.to_file(FIXTURES / "cuts.jsonl.gz")

    first, last = cuts[0], cuts[len(cuts) - 1]
    changed = [
        first.truncate(offset=2, duration=4, preserve_id=True),
        first.perturb_speed(1.25),
        first.pad(duration=20).append(last, preserve_id="left"),
    ]
    lhotse.CutSet.from_cuts(changed).to_file(FIXTURES / "changed.jsonl")


def write_parquet() -> None:
    paths = [FILES[0], FILES[-1]]
    features = datasets.Features(
        audio=datasets.Audio(), label=datasets.ClassLabel(names=["sw", "en"]), speaker_id=datasets.Value("string")
    )
    rows = {
        "audio": [{"bytes": path.read_bytes(), "path": path.name} for path in paths],
        "label": [path.parts[2] for path in paths],
        "speaker_id": [path.parts[3] for path in paths],
    }
    datasets.Dataset.from_dict(rows, features).to_parquet(FIXTURES / "test-00000-of-00001.parquet", batch_size=1)


FIXTURES.mkdir(exist_ok=True)
write_lhotse()
write_parquet()
