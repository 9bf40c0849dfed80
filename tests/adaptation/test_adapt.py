"""`adapt` on toy weights. The general model, the site's heap and the test share no clip."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, run

import ulimi
from ulimi.adaptation.selection import Answer, Selector
from ulimi.audio.decode import read_audio
from ulimi.common.errors import ModelError, UsageError
from ulimi.corpus.clip import Corpus
from ulimi.recipes import Recipe

EXAMPLES = ulimi.read_corpus(TRAIN).clips  # five in a row by each voice
GENERAL = [clip for number, clip in enumerate(EXAMPLES) if number % 5 < 2 and clip.language != "sw"]
SITE = [clip for number, clip in enumerate(EXAMPLES) if number % 5 >= 2]
CLIPS, NEW_VOICE = ([clip for clip in SITE if (clip.speaker == "m4") == is_new] for is_new in (False, True))
HEAP = Corpus(CLIPS)


@pytest.fixture(scope="module")
def general(whisper_folder, w2v_bert_folder):
    """A cascade that knows English and French, and not Swahili."""
    systems = [{"type": "encoder", "features": {"encoder": str(each)}} for each in (whisper_folder, w2v_bert_folder)]
    recipe = Recipe(systems=systems, efforts={"fast": (1,), "normal": (1, 2)}, telephone=False)
    return ulimi.train(Corpus(GENERAL), recipe, jobs=1)


@pytest.fixture(scope="module")
def adapted(general):
    return ulimi.adapt(HEAP, general, labels=HEAP, jobs=1)


def table(path, rows, header="path,language"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def test_labels_teach_a_new_language_for_new_speakers_on_every_interface(adapted, tmp_path):
    adapted.save(tmp_path / "site.ulimi")
    model = ulimi.load(tmp_path / "site.ulimi")
    assert model.languages == ["en", "fr", "sw"]
    assert model.evaluate(Corpus(NEW_VOICE), jobs=1).accuracy >= 5 / 6
    result = model.identify(NEW_VOICE[-1].path)
    assert (result.language, result.name) == ("sw", "Swahili")
    assert result == adapted.identify(NEW_VOICE[-1].path)
    assert model.segment(NEW_VOICE[-1].path, jobs=1)[0].language == "sw"
    assert model.summary.adaptation == adapted.summary.adaptation


def test_the_report_is_held_out_and_the_shares_are_near_the_truth(general):
    heap = [clip for clip in CLIPS if clip.language != "fr" or clip.speaker == "m2"]
    report = ulimi.adapt(Corpus(heap), general, labels=Corpus(CLIPS[::2]), jobs=1).summary.adaptation
    assert report.shares == pytest.approx({"en": 15 / 33, "fr": 3 / 33, "sw": 15 / 33}, abs=0.08)
    assert (report.measured, sum(total for _, total in report.recalls.values())) == (23, 23)
    assert report.before.accuracy <= 15 / 23 < report.after.accuracy

    shuffled = np.random.default_rng(0).permutation([clip.language for clip in CLIPS])
    noise = Corpus([replace(clip, language=str(label)) for clip, label in zip(CLIPS, shuffled, strict=True)])
    assert ulimi.adapt(HEAP, general, labels=noise, jobs=1).summary.adaptation.after.accuracy < 0.5


def test_only_a_fair_sample_measures_and_other_counts_against_a_name(general, tmp_path):
    rows = [(clip.path, clip.language, "doubtful") for clip in CLIPS[:30:2]]
    rows += [
        (CLIPS[19].path, "other", "random"),
        (CLIPS[3].path, "skip", "random"),
        (CLIPS[17].path, "French", "random"),
    ]
    labels = table(tmp_path / "labels.csv", rows, "path,language,chosen")
    report = ulimi.adapt(HEAP, general, labels=labels, jobs=1).summary.adaptation
    assert (report.languages, report.labelled, report.measured) == (["en", "fr"], 17, 2)
    assert (report.after.accuracy, report.after.named, report.after.named_accuracy) == (1, 1, 0.5)


def test_adapting_again_starts_from_the_general_model(general, adapted):
    again, direct = (ulimi.adapt(TEST, each, languages="en,fr", jobs=1) for each in (adapted, general))
    assert again.fingerprint == direct.fingerprint != general.fingerprint
    with pytest.raises(ModelError, match="adapt"):
        ulimi.add(TEST, adapted)


def test_evaluate_knows_the_speakers_of_an_unlabelled_heap(general):
    heard, others = SITE[-1], SITE[-3:-1]
    trials = ulimi.adapt(Corpus([heard]), general, jobs=1).evaluate(Corpus([heard, *others]), jobs=1).trials
    assert [trial.seen for trial in trials] == ["audio", "speaker", "speaker"]


def test_calls_that_were_collected_for_their_doubt_are_no_fair_sample(general, tmp_path):
    for number, clip in enumerate(CLIPS[:30]):
        (folder := tmp_path / {"en": "random", "fr": "doubtful"}[clip.language]).mkdir(exist_ok=True)
        shutil.copy(clip.path, folder / f"{number}.opus")
    assert ulimi.adapt(tmp_path, general, jobs=1).summary.adaptation.shares["en"] > 0.7
    selector, answers = Selector.of(tmp_path, general, jobs=1), {}
    while offer := selector.next():
        selector.update(answers := answers | {offer.number: Answer("skip", offer.chosen)})
    assert {selector.clips[n].path.parent.name for n, each in answers.items() if each.chosen == "random"} == {"random"}


def test_a_named_language_that_nothing_teaches_is_left_out_with_a_word(general):
    model = ulimi.adapt(TEST, general, languages="English,fr,Bhojpuri", jobs=1)
    assert model.languages == ["en", "fr"]
    assert "left out Bhojpuri" in model.notes[-1]
    with pytest.raises(UsageError, match="Did you mean"):
        ulimi.adapt(TEST, general, languages="en,Frensh", jobs=1)


def test_each_side_of_a_call_is_a_talker_and_a_bad_file_stops_nothing(general, tmp_path):
    sides = [read_audio(TEST / name / "m3/0.opus") for name in ("en", "fr")]
    (first, rate), (second, _) = sides
    call = np.stack([np.pad(first[0], (0, second.size)), np.pad(second[0], (first.size, 0))], axis=1)
    soundfile.write(tmp_path / "call.wav", call, rate)
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    model = ulimi.adapt(tmp_path, general, jobs=1)
    assert model.summary.adaptation.talkers == 2
    assert model.summary.adaptation.shares == pytest.approx({"en": 0.5, "fr": 0.5}, abs=0.15)
    assert "broken.wav" in model.notes[0]


def test_the_command_saves_thresholds_that_become_the_defaults(general, tmp_path):
    general.save(tmp_path / "general.ulimi")
    labels = table(tmp_path / "labels.csv", [(clip.path, clip.language) for clip in CLIPS[:30:3]])
    arguments = "-m", tmp_path / "general.ulimi", "-o", (path := tmp_path / "site.ulimi"), "--effort", "fast", "-j", 1
    printed = run("adapt", TEST / "en", TEST / "fr", "--labels", labels, "--max-error", 0.05, *arguments).stdout
    assert "Files: " in printed and "Live calls: " in printed and printed.count("NOT promised") == 2
    bound = json.loads(run("info", path, "--format", "json").stdout)["adaptation"]["bound"]
    model = ulimi.load(path)
    assert model.recognizer().min_probability == bound["files"]["min_probability"] > 0.9
    assert model.recognizer(live=True).min_probability == bound["calls"]["min_probability"] > 0.9
    assert model.identify(TEST / "fr/m3/0.opus", min_probability=0).status == "ok"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"max_error": 0.05}, "ulimi label"), ({"max_error": 5}, "0.05"), ({"languages": "en"}, "two languages")],
)
def test_what_cannot_be_done_is_refused_with_its_remedy(general, options, message):
    with pytest.raises(UsageError, match=message):
        ulimi.adapt(TEST, general, jobs=1, **options)
