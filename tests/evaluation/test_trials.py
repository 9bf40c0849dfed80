import numpy as np
import pytest
import soundfile
from conftest import TEST, TRAIN, speech


def test_evaluation_leaves_out_what_it_was_trained_on_and_counts_silence_as_wrong(model, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(8000), 8000)
    soundfile.write(tmp_path / "other.wav", speech("fr"), 16000)
    rows = [
        f"{TRAIN}/en/m1/0.opus,en,",
        f"{TEST}/en/f3/0.opus,English,M1",
        f"{TEST}/sw/m3/0.opus,sw,new",
        "silence.wav,sw,new",
        "other.wav,de,new",
    ]
    (tmp_path / "list.csv").write_text("\n".join(["path,language,speaker", *rows]))
    evaluation = model.evaluate(tmp_path / "list.csv")
    figures = evaluation.figures
    assert [trial.seen for trial in evaluation.trials] == ["audio", "speaker", None, None, None]
    assert (figures.clips, figures.accuracy, figures.seen_clips, figures.stranger_clips) == (2, 0.5, 2, 1)
    assert figures.confusion == {"sw": {"sw": 1, "(no answer)": 1}}
    assert model.evaluate(tmp_path / "list.csv", include_seen=True).figures.clips == 4
    assert model.evaluate(TRAIN).accuracy is None


def test_evaluation_scores_as_identify_does(model):
    for trial in model.evaluate(TEST).trials:
        assert trial.posterior.confidence == pytest.approx(max(model.identify(trial.clip.path).probabilities.values()))
