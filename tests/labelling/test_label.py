"""`label` through its HTTP routes. A scripted selector offers the clips in order; the last test uses the real one."""

import codecs
import io
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, command, speech
from labelling_helpers import InOrder, client_of, labelling

import ulimi
from ulimi.common.errors import UlimiError, UsageError
from ulimi.corpus.clip import Clip, Corpus
from ulimi.recipes import Recipe


@pytest.fixture
def clips(tmp_path):
    sides = np.column_stack([speech("en", rate=8000)[:24000], speech("fr", rate=8000)[:48000].reshape(2, -1)[1]])
    soundfile.write(tmp_path / "call.wav", sides, 8000, "ULAW")
    soundfile.write(tmp_path / "=old é.wav", speech("sw", rate=8000), 8000, "GSM610")
    return [
        Clip(tmp_path / "call.wav", "", channel=0),
        Clip(tmp_path / "call.wav", "", channel=1),
        Clip(tmp_path / "=old é.wav", "", speaker="Amina", start=1.125, end=4.0),
        Clip(tmp_path / "=old é.wav", "", start=4.0),
    ]


def answer(client, label):
    return client.post("/answer", json={"clip": client.get("/state").json()["clip"], "label": label})


def test_each_answer_is_saved_at_once_in_a_corpus_and_a_second_run_goes_on(model, clips, tmp_path):
    table = tmp_path / "labels.csv"
    with labelling(model, table, InOrder(clips)) as client:
        answer(client, "English")
        assert table.read_text() == "path,channel,language,chosen\ncall.wav,0,en,random\n"
        answer(client, "no_speech")
        answer(client, " Kikongo ")
    (first, second) = ulimi.read_corpus(table).clips
    assert (first.extent, first.language) == (clips[0].extent, "en")
    assert (second.extent, second.language, second.speaker) == (clips[2].extent, "Kikongo", "Amina")
    with labelling(model, table, selector := InOrder(clips)) as client:
        assert client.get("/state").json()["clip"] == 3
        state = answer(client, "kikongo").json()
    assert (state["clip"], state["counts"]) == (None, {"en": 1, "no_speech": 1, "Kikongo": 2})
    assert [each.chosen for each in selector.answers.values()] == ["random", "doubtful"] * 2


def test_undo_removes_the_row_and_offers_the_clip_again(model, clips, tmp_path):
    table = tmp_path / "labels.tsv"
    with labelling(model, table, selector := InOrder(clips)) as client:
        answer(client, "en")
        answer(client, "Kikongo")
        state = client.post("/undo").json()
        assert (state["clip"], list(selector.answers)) == (1, [0])
        assert "Kikongo" not in table.read_text() + str(state["languages"])
        answer(client, "fr")
        assert table.read_text().splitlines()[1:] == ["call.wav\t0\ten\trandom", "call.wav\t1\tfr\tdoubtful"]
        assert [client.post("/undo").status_code for _ in range(3)] == [200, 200, 400]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_table_keeps_its_title_rows_and_columns(model, clips, tmp_path, encoding):
    table = tmp_path / "labels.csv"
    lines = [
        "March calls;;;",
        "Notes;File;Language;Channel",
        '"loud; ask\nagain";./call.wav;English;0',
        "kept;elsewhere.wav;zu;",
        "unsure;call.wav;;1",
    ]
    table.write_bytes("\r\n".join(lines).encode(encoding))
    with labelling(model, table, selector := InOrder(clips)) as client:
        assert [(each.label, each.chosen) for each in selector.answers.values()] == [("en", "doubtful")]
        answer(client, "sw")
        client.post("/undo")
        assert "unsure;call.wav;;1" in table.read_text()
        answer(client, "fr")
        table.write_text(table.read_text().replace("kept", "edited meanwhile"))
        assert answer(client, "sw").json()["clip"] == 3
    assert table.read_bytes().startswith(codecs.BOM_UTF8)
    assert table.read_text("utf-8-sig").splitlines() == [
        "March calls;;;",
        "Notes;File;Language;Channel;chosen;speaker;start;end",
        '"loud; ask',
        'again";./call.wav;English;0;;;;',
        "edited meanwhile;elsewhere.wav;zu;;;;;",
        "unsure;call.wav;fr;1;doubtful;;;",
        ";'=old é.wav;sw;;random;Amina;1,125;4,0",
    ]


def test_an_answer_that_is_a_slip_or_stale_or_cannot_be_saved_changes_nothing(model, clips, tmp_path):
    table = tmp_path / "folder/labels.csv"
    with labelling(model, table, selector := InOrder(clips)) as client:
        assert "Swahili" in answer(client, "Swahilli").json()["message"]
        assert answer(client, " ").status_code == answer(client, "x" * 61).status_code == 400
        assert client.post("/answer", json={"clip": 2, "label": "en"}).status_code == 400
        table.parent.write_text("a file, where the folder should be")
        assert "cannot write" in answer(client, "en").json()["message"]
        assert (client.get("/state").json()["clip"], selector.answers) == (0, {})


def test_it_plays_one_side_alone_and_only_to_its_own_page(model, clips, tmp_path):
    with labelling(model, tmp_path / "labels.csv", InOrder(clips)) as client:
        sounds = [client.get(f"/clips/{number}").content for number in (0, 1, 3)]
        assert {soundfile.info(io.BytesIO(sound)).subtype for sound in sounds} == {"PCM_16"}
        assert [model.identify(sound, closed_set=True).language for sound in sounds] == ["en", "fr", "sw"]
        assert [client.get(f"/clips/{name}").status_code for name in (4, -1, "call.wav")] == [404, 404, 422]
        headers = [{"Authorization": ""}, {"Origin": "http://example.org"}, {"Host": "example.org"}]
        assert [client.get("/clips/0", headers=each).status_code for each in headers] == [401, 403, 400]
        assert not re.search("random|doubtful|0.77", client.get("/state").text)  # the guess would bias the listener
        clips[0].path.unlink()
        assert "call.wav" in client.get("/clips/0").json()["message"]


def test_a_bad_output_or_port_is_refused_before_the_work(tmp_path):
    (tmp_path / "list.csv").write_text("path,language\na.wav,en\n")
    (tmp_path / "guesses.csv").write_text("path,status,language\na.wav,ok,en\n")
    (tmp_path / "costs.csv").write_text("month,cost\n")
    for name, cause in [("list.csv", "also an input"), ("guesses.csv", "model's answers"), ("costs.csv", "header")]:
        with pytest.raises(UlimiError, match=cause):
            ulimi.label([tmp_path / "list.csv"], tmp_path / name, model="missing.ulimi")
    with pytest.raises(UsageError, match="suffix"):
        ulimi.label(TEST, tmp_path / "labels.wav", model="missing.ulimi")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UlimiError, match="another with --port"):
        ulimi.label(TEST, tmp_path / "labels.csv", model="missing.ulimi", port=taken.getsockname()[1])


def test_the_command_labels_a_whole_heap_with_a_new_language_and_ends_at_ctrl_c(whisper_folder, tmp_path):
    shutil.copytree(TEST, heap := tmp_path / "heap")
    (heap / "broken.wav").write_text("not audio")
    model_file, table = tmp_path / "model.ulimi", tmp_path / "labels.csv"
    recipe = Recipe(systems=[{"type": "encoder", "features": {"encoder": str(whisper_folder)}}], telephone=False)
    without_swahili = Corpus([clip for clip in ulimi.read_corpus(TRAIN).clips if clip.language != "sw"])
    ulimi.train(without_swahili, recipe, jobs=1).save(model_file)
    arguments = command("label", heap, "-o", table, "-m", model_file, "--languages", "en,fr", "--jobs", 1)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "broken.wav" in process.stderr.readline()
            with client_of(process.stderr.readline().split()[-1]) as client:
                state = client.get("/state").json()
                assert [each["name"] for each in state["languages"]] == ["English", "French"]
                while state["clip"] is not None:
                    state = answer(client, Path(state["file"]).parts[-3]).json()
            process.send_signal(signal.SIGINT)
            counts, notes = process.communicate(timeout=60)
        finally:
            process.kill()
    assert (process.returncode, counts.split()[2:]) == (0, ["en", "2", "fr", "2", "sw", "2"]), notes
    clips = ulimi.read_corpus(table).clips
    assert [clip.language for clip in clips] == [clip.path.parts[-3] for clip in clips]
