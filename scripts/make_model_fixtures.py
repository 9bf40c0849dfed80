"""Save a small model of each kind of system that tests/models lacks, with its answer.

    python scripts/make_model_fixtures.py

Existing files are left alone: they stand for models that users have saved.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

import ulimi
from ulimi.inference.ensemble import Ensemble
from ulimi.model.file import FORMAT_VERSION

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from conftest import TEST, TRAIN, toy_w2v_bert, toy_whisper  # noqa: E402

TOY = {"encoder": "toy-whisper", "variant": "float32"}
SETTINGS = {
    **{name: {"components": 4} for name in ("gmm", "gmm-ubm", "gmm-thesis", "hmm", "tokenizer", "prosody")},
    "fisher": {"components": 4},
    "prlm": {},
    "gmm-full": {"components": 2},
    "ivector": {"components": 4, "rank": 8},
    "best": {"encoder": "toy-w2v-bert", "depth": 2},
    "default": TOY | {"variant": "int8-merged"},
    "pprlm": TOY | {"units": 8, "recognisers": 2, "dimensions": 16},
}
RECIPES = {"fisher": "classic"}  # the older file of that name holds supervector systems

(folder := TESTS / "models" / f"v{FORMAT_VERSION}").mkdir(parents=True, exist_ok=True)
answers = json.loads(record.read_text()) if (record := folder / "answers.json").exists() else {}
with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    toy_whisper(Path("toy-whisper"))
    toy_w2v_bert(Path("toy-w2v-bert"))
    saved = {path.stem for path in TESTS.glob("models/v*/*.ulimi")}
    for name in sorted(SETTINGS.keys() - saved):
        model = ulimi.train(TRAIN, RECIPES.get(name, name), settings=SETTINGS[name])
        if "encoder" in SETTINGS[name]:  # training wrote down this temporary folder's whole path
            recipe = ulimi.load_recipe(model.recipe, {"encoder": SETTINGS[name]["encoder"]})
            model.ensemble = Ensemble.from_arrays(recipe, model.ensemble.to_arrays())
        model.save(folder / f"{name}.ulimi")
        answers[name] = model.identify(TEST / "fr/m3/0.opus", closed_set=True).probabilities
    if "adapted" not in answers:
        model = ulimi.adapt(TRAIN, TESTS / "models/v2/cascade.ulimi", languages="en,fr", labels=TRAIN, max_error=0.3)
        model.save(folder / "adapted.ulimi")
        answers["adapted"] = model.identify(TEST / "fr/m3/0.opus", closed_set=True).probabilities
record.write_text(json.dumps(answers, indent=1) + "\n")
