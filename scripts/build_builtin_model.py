"""Rebuild the built-in model from the plan in src/ulimi/training/builtin.toml.

python scripts/build_builtin_model.py CORPUS_FOLDER
"""

import sys
from pathlib import Path

import ulimi
from ulimi.training.builtin import train_builtin_model

with ulimi.show_progress():
    train_builtin_model(sys.argv[1]).save(Path(__file__).parents[1] / "src/ulimi/assets/builtin.ulimi")
