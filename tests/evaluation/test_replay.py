import numpy as np
import pytest
import soundfile
from conftest import TEST, json_lines, run, speech

import ulimi


def test_replayed_calls_get_the_verdicts_that_a_stream_gives(model, tmp_path):
    calls = {label: np.r_[np.zeros(16000, "f4"), speech(label)] for label in model.languages}
    calls["sw"] = calls["sw"][:40000]
    for label, samples in calls.items():
        (tmp_path / label).mkdir()
        soundfile.write(tmp_path / label / "0.wav", np.c_[0 * samples, samples], 16000, "FLOAT")
    options = {"prior": "fr=0.5", "max_speech": 3.0, "target": 0.99}
    evaluation = model.evaluate(tmp_path, live=True, jobs=1, **options)
    verdicts = [[*model.stream(16000, **options).listen([samples])][-1] for samples in calls.values()]
    for trial, verdict in zip(evaluation.trials, verdicts, strict=True):
        assert trial.is_named(evaluation.min_probability) == (verdict.status == "ok")
        assert trial.posterior.confidence == pytest.approx(max(verdict.probabilities.values()), abs=1e-5)
    figures = evaluation.figures
    assert figures.verdict_seconds == np.median([verdict.call_seconds for verdict in verdicts])
    assert figures.cut_short == pytest.approx(1 / 3)


@pytest.mark.parametrize("options", [{"max_speech": 3}, {"live": True, "seconds": 3}])
def test_an_option_that_would_be_ignored_is_refused(model, options):
    with pytest.raises(ulimi.UlimiError, match="live"):
        model.evaluate(TEST, **options)


def test_every_report_records_what_was_measured(model, model_file, tmp_path):
    asked = ["-m", model_file, "--live", "--max-speech", 2, "--languages", "French,sw", "--prior", "sw=0.75", "-j", 1]
    printed = run("evaluate", TEST, *asked, "--closed-set", "--report", tmp_path / "r.html").stdout
    recorded = ["--languages fr,sw --closed-set", "--prior sw=0.75", "--live", "--max-speech 2", model.fingerprint]
    for report in (printed, (tmp_path / "r.html").read_text()):
        assert all(text in report for text in [*recorded, "Seconds to a verdict"])
    (figures,) = json_lines(run("evaluate", TEST, *asked, "--format", "json"))
    assert (figures["corpus"], figures["fingerprint"]) == ([str(TEST)], model.fingerprint)
    assert model.evaluate(TEST, jobs=1, **figures["options"]).figures.cllr == figures["cllr"]


def test_it_takes_every_option_of_serve_that_bears_on_an_answer():
    from ulimi.cli.evaluate import evaluate
    from ulimi.cli.serve import serve
    from ulimi.inference.options import RecognitionOptions
    from ulimi.inference.stopping import StoppingRule

    bearing = vars(RecognitionOptions()).keys() - {"codes"} | vars(StoppingRule()).keys()
    assert bearing & serve.__annotations__.keys() <= evaluate.__annotations__.keys()
