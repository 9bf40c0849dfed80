import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from conftest import ROOT, needs_whisper, speech


@needs_whisper
def test_each_turn_is_written_in_its_own_language(model_file, tmp_path):
    """ULIMI_TEST_FASTER_WHISPER names the folder of a converted model, where the hub's cannot be had."""
    pytest.importorskip("faster_whisper")
    english = speech("en")
    soundfile.write(path := tmp_path / "interview.wav", np.concatenate([english, speech("fr")]), 16000)
    options = ["--model", model_file, "--whisper", os.environ.get("ULIMI_TEST_FASTER_WHISPER", "base")]
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/transcribe.py", path, *options], encoding="utf-8"
    )
    phrases = [line.split("\t") for line in output.splitlines()]
    words = {
        own: " ".join(text for _, _, language, text in phrases if language == own).lower().split()
        for own in ("en", "fr")
    }
    assert "the" in words["en"]
    assert "the" not in words["fr"]
    assert {"le", "la", "les", "de"} & {*words["fr"]}
    change = next(float(start) for start, _, language, _ in phrases if language == "fr")
    assert change == pytest.approx(len(english) / 16000, abs=1.5)
