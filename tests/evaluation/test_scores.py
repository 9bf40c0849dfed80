import numpy as np
import pytest
from conftest import TEST, json_lines, run

import ulimi
from ulimi.evaluation.scores import read_scores

TRUTHS = {"a/1.wav": "en", "a/2.wav": "en", "b/1.wav": "sw", "b/3.wav": "sw", "b/4.wav": "fr"}
LOGS = np.array([[-1.5, -3.25, -4], [-6.5, -2.5, -7], [-9, -1.25, -8], [-3, -2.5, -5], [-4, -4.5, -0.5]])


def score_text(ids=TRUTHS, header=("segmentid", "en", "sw", "fr"), values=LOGS, separator="\t"):
    rows = [header, *([name, *map(str, row)] for name, row in zip(ids, values.tolist(), strict=True))]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.fixture
def measure(tmp_path):
    (tmp_path / "key.csv").write_text("path,language\n" + "".join(f"{a},{b}\n" for a, b in TRUTHS.items()))

    def figures(text, **options):
        (tmp_path / "peer.tsv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_scores(tmp_path / "peer.tsv").evaluate(tmp_path / "key.csv", **options).figures

    return figures


def test_a_peers_scores_are_measured_with_no_audio(measure):
    figures = measure(score_text())
    assert figures.confusion == {"en": {"en": 1, "sw": 1}, "fr": {"fr": 1}, "sw": {"sw": 2}}
    assert measure(score_text(), prior="en=0.99").recall == {"en": 1, "fr": 0, "sw": 0.5}
    assert measure(score_text(), prior="en=0.99").cllr == pytest.approx(figures.cllr)
    assert measure(score_text(), region="GB").confusion["sw"] == {"sw": 1, "en": 1}
    assert measure(score_text(), languages="en,sw").stranger_clips == 1
    unanswered = measure(score_text().replace("-4.0\t-4.5\t-0.5", "\t\t"))
    assert (unanswered.no_answer, unanswered.accuracy) == (1, 0.6)


PROBABILITIES = np.exp(LOGS) / np.exp(LOGS).sum(axis=1, keepdims=True)
SAVED = {
    "Excel in Europe": score_text(separator=";").replace(".", ",").replace(",wav", ".wav").encode("utf-8-sig"),
    "Unicode text": score_text().replace("\n", "\r\n").replace("-", "\N{MINUS SIGN}").encode("utf-16"),
    "pandas' index": "".join(f"{n - 1 if n else ''}\t{line}\n" for n, line in enumerate(score_text().splitlines())),
    "names and old codes": score_text(header=("File", "English", "SWA", "fra"), separator=","),
    "no suffixes": score_text(ids=["a/1", "2", "b/1", "3", "4"]),
    "Windows paths": score_text(ids=[".\\" + name.replace("/", "\\") for name in TRUTHS]),
    "durations": score_text(header=("utt", "en", "sw", "fr", "Duration (s)"), values=np.c_[LOGS, np.full(5, 7.5)]),
    "remarks": score_text().replace("\n", "\tchecked\n").replace("checked", "Remarks", 1),
    "unnormalised": score_text(values=LOGS - 5000 * np.arange(5)[:, None]),
    "probabilities": score_text(values=PROBABILITIES),
    "percentages": score_text(values=100 * PROBABILITIES),
    "joined twice": score_text() * 2 + "\n",
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_people_save_it_gives_the_same_figures(measure, kind):
    clean, saved = measure(score_text()), measure(SAVED[kind])
    assert saved.confusion == clean.confusion
    assert (saved.cllr, saved.cprimary) == pytest.approx((clean.cllr, clean.cprimary))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (score_text().split("\n", 1)[1], "no header row"),
        (score_text().replace("-3.25", "oops"), "line 2: 'oops' is no score for 'sw'"),
        (score_text().replace("-3.25", "nan"), "line 2: 'nan' is no score"),
        (score_text().replace("b/4", "b/5"), "no row for 1 of 5 clips, such as 'b/4.wav'"),
        (score_text(ids=["1", "2", "x", "3", "4"]), "'1' could be .*a/1.wav or .*b/1.wav"),
        (score_text() + "a/1.wav\t0\t0\t-1\n", "line 7 gives 'a/1.wav' a second row"),
        (score_text(header=("segmentid", "en", "English", "fr")), "'en' and 'English' are one language"),
        (score_text(header=("segmentid", "en", "Swahilli", "fr")), "Did you mean 'Swahili'"),
        (score_text(header=("segmentid", "0", "1", "2")), "none of the corpus's languages"),
        (score_text(header=("segmentid", "en", "sw", "unknown")), "'unknown' names no language"),
        (score_text(values=PROBABILITIES / 2), "do not add up to 1"),
        ("segmentid,language,score\na/1.wav,en,-2\n", "a column for each of two or more languages"),
        ("path,id,en,sw\n" + "".join(f"{name},{n},-1,-2\n" for n, name in enumerate(TRUTHS)), "numbers of rows"),
    ],
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(measure, text, cause):
    with pytest.raises(ulimi.UlimiError, match=cause):
        measure(text)


def test_written_scores_give_the_models_own_figures_on_parts_of_files(model, tmp_path):
    rows = [f"{TEST}/{label}/m3/0.opus,{label},{start},{start + 1}" for label in model.languages for start in (1, 3)]
    (tmp_path / "key.csv").write_text("\n".join(["path,language,start,end", *rows]))
    options = {"closed_set": True, "prior": "en=0.8"}
    own = model.evaluate(tmp_path / "key.csv", jobs=1, **options)
    own.write_scores(tmp_path / "own.tsv")
    header, first, *_ = (tmp_path / "own.tsv").read_text().splitlines()
    assert (header, first.split("\t")[0]) == ("segmentid\ten\tfr\tsw", "en/m3/0.opus@1-2")
    read = read_scores(tmp_path / "own.tsv").evaluate(tmp_path / "key.csv", **options)
    assert np.allclose([trial.logs for trial in read.trials], [trial.logs for trial in own.trials])
    assert read.figures.headlines() == own.figures.headlines()


def test_a_score_file_gets_the_same_report_and_paired_test_as_a_model(model, model_file, tmp_path):
    own, page = tmp_path / "own.tsv", tmp_path / "r.html"
    run("evaluate", TEST, "-m", model_file, "--write-scores", own, "-j", 1)
    both = ["-m", model_file, "--scores", own, "--report", page, "--format", "json", "-j", 1]
    first, second = json_lines(run("evaluate", TEST, *both))
    assert second["cprimary"] == pytest.approx(first["cprimary"])
    assert (second["against_first"]["clips"], second["against_first"]["gain"]) == (6, 0)
    assert all(text in page.read_text() for text in ("within noise", model.fingerprint, second["fingerprint"]))
    assert "exists" in run("evaluate", TEST, "-m", model_file, "--write-scores", own, status=2).stderr
    with pytest.raises(ulimi.UlimiError, match="--live cannot change a score file"):
        ulimi.report(TEST, read_scores(own), page, live=True)
