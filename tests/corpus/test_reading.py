import json
import shutil

from conftest import TRAIN
from corpus_helpers import lines

import ulimi

CLIPS = [(path, path.parts[-3], path.parts[-2]) for path in sorted(TRAIN.rglob("*.opus"))]


def test_every_layout_trains_the_same_model(tmp_path):
    rows = [(n, *clip) for n, clip in enumerate(reversed(CLIPS))]
    table = lines(tmp_path / "list.csv", ["speaker,file_name,label", *(f"{s},{p},{x}" for _, p, x, s in rows)])
    nemo = lines(
        tmp_path / "m.json", (json.dumps({"audio_filepath": str(p), "label": x, "speaker": s}) for _, p, x, s in rows)
    )
    for name, column in [("wav.scp", 1), ("utt2lang", 2), ("utt2spk", 3)]:
        lines(tmp_path / "kaldi" / name, (f"u{row[0]} {row[column]}" for row in rows))
    lines(tmp_path / "kaldi/segments", (f"u{row[0]} u{row[0]} 0 -1" for row in rows))
    for language in ("en", "fr", "sw"):
        own = [row for row in rows if row[2] == language]
        entries = (f'{s}\t{n}.opus\t"An open quote' for n, _, _, s in own)
        lines(tmp_path / "cv" / language / "validated.tsv", ["client_id\tpath\tsentence", *entries])
        (clips := tmp_path / "cv" / language / "clips").mkdir()
        for n, path, *_ in own:
            shutil.copy(path, clips / f"{n}.opus")
    saved = set()
    for corpus in (TRAIN, table, nemo, tmp_path / "kaldi", tmp_path / "cv"):
        ulimi.train(corpus, "gmm", settings={"components": 4, "telephone": False}).save(tmp_path / "model.ulimi")
        saved.add((tmp_path / "model.ulimi").read_bytes())
    assert len(saved) == 1


def test_thesis_names_group_the_sides_of_a_call(tmp_path):
    for name in ("lingala_1166secL.1.sph", "lingala_1166secR.2.sph", "Lingala_20sec.wav", "notes.txt", "stray.wav"):
        (tmp_path / name).touch()
    corpus = ulimi.read_corpus(tmp_path)
    assert corpus.languages == ["lingala"]
    assert len({clip.group for clip in corpus.clips}) == 2
    assert "stray.wav" in corpus.notes[0]
