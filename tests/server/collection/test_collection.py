import csv
import os
import random
import stat
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
from conftest import pcm, ringback
from server_helpers import FILE, SWAHILI, encode, eventually, serving, twilio_messages

import ulimi
from ulimi.corpus.reading import read_every_row
from ulimi.inference.results import Verdict
from ulimi.server.collection.collector import reason_to_keep
from ulimi.server.collection.folder import CollectedCall, CollectionFolder

SURE = Verdict(status="ok", language="sw", probability=0.97, probabilities={"sw": 0.97}, final=True)
UNSURE = Verdict(status="uncertain", probabilities={"fr": 0.4}, final=True)
CLIP_BYTES, DAY = 44 + 2 * 800, 86400


def rows(folder):
    with (folder / "metadata.csv").open(newline="") as table:
        return list(csv.DictReader(table))


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.wav")}


def call(call_id):
    return CollectedCall(call_id, "doubtful", UNSURE, "ab12", np.zeros(800, "f4"), 8000)


def test_the_random_share_is_drawn_first_from_all_calls():
    random.seed(0)
    for verdict, otherwise in [(SURE, None), (UNSURE, "doubtful")]:
        reasons = Counter(reason_to_keep(verdict, 0.2) for _ in range(5000))
        assert reasons == {"random": pytest.approx(1000, abs=90), otherwise: pytest.approx(4000, abs=90)}
    assert reason_to_keep(Verdict(status="no_speech", final=True), 1) is None


def test_doubtful_calls_become_a_private_corpus_and_a_correction_is_their_label(model, tmp_path):
    folder = tmp_path / "calls"
    with serving(model, collect=folder, collect_share=0) as server:
        sure = server.call("/v1/stream?id=sure&closed_set=true&languages=sw", [pcm(SWAHILI), "end"])[-1]
        server.call("/v1/stream?id=silent", ["end"])
        server.post("/v1/identify?min_probability=1", files=FILE)
        ringing = np.concatenate([ringback(33), SWAHILI])
        server.call("/v1/twilio", twilio_messages("+254700", encode(ringing, "ULAW"), min_probability="1"))
        server.call("/v1/stream?id=other&min_probability=1&follow=true", [pcm(SWAHILI), "end"])
        assert sure["probability"] >= 0.9

        def correct(call_id, **request):
            return server.post(f"/v1/calls/{call_id}/correction", **request)

        assert correct("+254700", data={"language": "Dholuo"}).json()["language"] == "luo"  # which the model lacks
        answer = correct("+254700", json={"language": "Kiswahili"}).json()
        assert answer == {"id": "+254700", "language": "sw", "kept": True}
        assert correct("sure", params={"language": "fr"}).json()["kept"] is False
        assert correct("nobody", params={"language": "fr"}).status_code == 404
        assert "Did you mean 'Swahili'" in correct("other", json={"language": "Swahilli"}).json()["message"]
        for wrong in ("", "unknown", "und", "n/a", "=1+1", "x" * 5000):
            assert correct("other", json={"language": wrong}).status_code == 400
        assert correct("other", content="{").status_code == 400

    assert [(row["id"], row["language"], row["kept"], row["heard"], row["model"]) for row in rows(folder)] == [
        ("'+254700", "sw", "doubtful", "sw", model.fingerprint),  # the quote keeps it text in a spreadsheet
        ("other", "", "doubtful", "sw", model.fingerprint),
    ]
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [folder, *folder.rglob("*")]} == {0}
    clips = read_every_row(folder, labels_from_folders=False).clips
    assert [(clip.path.parent.name, clip.language, clip.speaker) for clip in clips] == [
        ("doubtful", "sw", None),
        ("doubtful", "", None),
    ]
    assert [clip.path for clip in ulimi.read_corpus(folder).clips] == [clips[0].path]
    after_ringing = model.identify(clips[0].path)
    assert (after_ringing.language, after_ringing.speech_seconds > 2) == ("sw", True)
    assert soundfile.info(clips[0].path).duration < 20
    kept, rate = soundfile.read(clips[1].path, dtype="int16")
    assert rate == 8000 < len(kept)
    assert np.abs(kept.astype(int) - np.frombuffer(pcm(SWAHILI), "<i2")[: len(kept)]).max() <= 1


def test_a_sure_call_is_kept_at_random_and_a_broken_folder_costs_no_verdict(model, tmp_path):
    with serving(model, collect=tmp_path, collect_share=1) as server:
        server.call("/v1/stream?id=first", [pcm(SWAHILI), "end"])
        eventually(lambda: files(tmp_path) and rows(tmp_path))
        assert [(row["path"].split("/")[0], row["kept"]) for row in rows(tmp_path)] == [("random", "random")]
        assert server.post("/v1/calls/first/correction?language=sw").json()["kept"]
        assert ulimi.read_corpus(tmp_path).notes == []  # a correction that agrees is not the model's own label
        (tmp_path / "metadata.csv").write_text("my notes")
        assert server.call("/v1/stream", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"
        eventually(lambda: 'kind="collect"' in server.get("/metrics").text)
        assert server.post("/v1/calls/first/correction?language=sw").status_code == 503
    assert (tmp_path / "metadata.csv").read_text() == "my notes"


def test_the_oldest_clips_go_first_and_corrected_ones_last_but_all_expire(tmp_path):
    folder = CollectionFolder(tmp_path, 3.5 * CLIP_BYTES, 30 * DAY)
    (own := tmp_path / "random/mine.wav").write_bytes(bytes(9 * CLIP_BYTES))
    os.utime(own, (0, 0))
    for days, call_id in zip([9, 8, 7, 6, 5], "abcde", strict=True):
        folder.add([call(call_id)])
        os.utime(tmp_path / rows(tmp_path)[-1]["path"], (time.time() - days * DAY,) * 2)
        assert folder.label("a", "fr")
    assert [row["id"] for row in rows(tmp_path)] == ["a", "d", "e"]
    CollectionFolder(tmp_path, 1e9, 5.5 * DAY).prune()
    (row,) = rows(tmp_path)
    assert (row["id"], files(tmp_path)) == ("e", {row["path"], "random/mine.wav"})


def test_several_writers_lose_no_row_or_label(tmp_path):
    def work(worker):
        folder = CollectionFolder(tmp_path, 1e9, DAY)
        for number in range(5):
            folder.add([call(f"{worker}-{number}")])
            assert folder.label(f"{worker}-{number}", worker)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, ["en", "fr", "sw", "hi"]))
    assert Counter(row["language"] for row in rows(tmp_path)) == dict.fromkeys(["en", "fr", "sw", "hi"], 5)
    assert files(tmp_path) == {row["path"] for row in rows(tmp_path)}


def test_a_table_that_a_spreadsheet_saved_keeps_its_labels_and_columns(tmp_path):
    (folder := CollectionFolder(tmp_path, 1e9, DAY)).add([call("a")])
    header, row = (tmp_path / "metadata.csv").read_text().replace(",", ";").splitlines()
    saved = f"{header.title()};Notes\r\n{row.replace(';;', ';fr;')};noisy\r\n"
    (tmp_path / "metadata.csv").write_bytes(saved.encode("utf-8-sig"))
    folder.add([call("b")])
    assert [(row["id"], row["language"], row["Notes"]) for row in rows(tmp_path)] == [
        ("a", "fr", "noisy"),
        ("b", "", None),
    ]


def test_a_folder_that_is_moved_away_is_begun_again_in_private(tmp_path):
    (folder := CollectionFolder(path := tmp_path / "calls", 1e9, DAY)).add([call("a")])
    path.rename(tmp_path / "january")
    folder.add([call("b")])
    assert ([row["id"] for row in rows(path)], stat.S_IMODE(path.stat().st_mode)) == (["b"], 0o700)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "metadata.csv").write_text("path,language\n")
    with pytest.raises(ulimi.UlimiError, match="holds other files"):
        CollectionFolder(tmp_path, 1e9, DAY)
    assert [path.name for path in tmp_path.iterdir()] == ["metadata.csv"]
