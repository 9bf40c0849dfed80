"""Rebuild the mean embeddings of FLEURS's languages, which help any encoder model to tell strangers.

    python scripts/build_background.py CORPUS_FOLDER [RECIPE...]

CORPUS_FOLDER holds fleurs.tsv. The recipes are fast, default and accurate unless some are named.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

import ulimi
from ulimi.common.languages import base_code
from ulimi.corpus.index import index_clips
from ulimi.runtime.executor import open_executor
from ulimi.training.fitting import pinned, training_data

FOLDER = Path(__file__).parents[1] / "src/ulimi/assets/background"
SECONDS = 25  # of each language, and as much again through a telephone line

corpus = ulimi.read_corpus(Path(sys.argv[1]) / "fleurs.tsv")
for name in sys.argv[2:] or ["fast", "default", "accurate"]:
    recipe = pinned(ulimi.load_recipe(name))
    stream = recipe.systems[0].stream
    with open_executor() as executor:
        indexes = [each for each in index_clips(corpus.clips, recipe.speech, executor) if each.windows]
        data = training_data(recipe, indexes, corpus.languages, executor, 0, "cpu").thinned(SECONDS)
        rows = data.part(lambda example: not example.excerpt).totals(list, stream)
    embedding = slice(-1 - len(stream.open().languages))
    means = {
        base_code(label): np.concatenate(own).mean(axis=0)[embedding].astype(np.float16)
        for label, own in zip(corpus.languages, rows, strict=True)
    }
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{stream.revision[-12:]}.safetensors").write_bytes(safetensors.numpy.save(means))
