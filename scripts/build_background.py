"""Build the mean embeddings of FLEURS's languages, which help an encoder model to tell unknown languages.

    python scripts/build_background.py CORPUS_FOLDER

CORPUS_FOLDER holds the built-in model's lists. A file is written for each shipped recipe's encoder that has none.
"""

import sys
from pathlib import Path

import numpy as np
import safetensors.numpy

import ulimi
from ulimi.common.languages import base_code
from ulimi.encoders.base import Embedding
from ulimi.runtime.executor import open_executor
from ulimi.systems.encoder.background import background_file
from ulimi.systems.encoder.system import EncoderSystem
from ulimi.training.builtin import load_plan
from ulimi.training.data import training_data

FOLDER = Path(__file__).parents[1] / "src/ulimi/assets/background"

plan, corpus = load_plan(), Path(sys.argv[1])
systems = (system for name in ulimi.recipe_names() for system in ulimi.load_recipe(name).systems)
with open_executor(1) as executor:
    indexes = [index for index in plan.training_clips(corpus, executor) if index.clip.source == "fleurs"]
    labels = sorted({index.clip.language for index in indexes})
    crops = training_data(plan.recipe, indexes, labels, executor, sampler=plan.sampler(corpus))
    for extractor in (system.features.pinned() for system in systems if isinstance(system, EncoderSystem)):
        if (path := FOLDER / background_file(extractor).name).exists():
            continue
        means = {}
        for label, rows in zip(labels, crops.totals(list, extractor), strict=True):
            vectors = Embedding.unpack(np.concatenate(rows), len(extractor.head_languages())).vector
            means[base_code(label)] = vectors.mean(axis=0).astype(np.float16)
        path.write_bytes(safetensors.numpy.save(means))
