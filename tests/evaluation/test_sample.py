import numpy as np
import soundfile
from conftest import TEST


def test_a_listeners_strangers_are_tested_and_doubtful_rows_are_pointed_out(model, tmp_path):
    soundfile.write(tmp_path / "silence.wav", np.zeros(8000), 8000)
    rows = [
        f"{TEST}/en/m3/0.opus,en,random",
        f"{TEST}/fr/m3/0.opus,sw,doubtful",
        f"{TEST}/sw/m3/0.opus,other,random",
        "silence.wav,no_speech,random",
        f"{TEST}/sw/f3/0.opus,skip,random",
    ]
    (tmp_path / "labels.csv").write_text("\n".join(["path,language,chosen", *rows]))
    evaluation = model.evaluate(tmp_path / "labels.csv", closed_set=True, min_probability=0, jobs=1)
    figures = evaluation.figures
    assert (figures.clips, figures.accuracy, figures.fair_accuracy) == (2, 0.5, 1)
    assert (figures.stranger_clips, figures.strangers_named, round(figures.wrong_names, 2)) == (2, 0.5, 0.67)
    left_out, unfair = evaluation.notes
    assert left_out.endswith("1 clip whose label names no language: 'skip' (1)")
    assert unfair.startswith("1 of 4 clips were labelled because a model was doubtful")
