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
from ulimi.systems.encoder.system import background_file
from ulimi.training.builtin import SourceTrainer, load_plan
from ulimi.training.extending import encoder_systems

FOLDER = Path(__file__).parents[1] / "src/ulimi/assets/background"

with open_executor(1) as executor:
    data = SourceTrainer(load_plan(), Path(sys.argv[1]), executor).data.part(lambda each: each.clip.source == "fleurs")
    labels = [data.languages[number] for number in np.flatnonzero(data.counts())]
    for system in (each for name in ulimi.recipe_names() for each in encoder_systems(ulimi.load_recipe(name))):
        extractor = system.features.pinned()
        if (path := FOLDER / background_file(extractor)).exists():
            continue
        means = {}
        for label, rows in zip(labels, data.totals(list, extractor), strict=True):
            vectors = Embedding.unpack(np.concatenate(rows), len(extractor.head_languages())).vector
            means[base_code(label)] = vectors.mean(axis=0).astype(np.float16)
        path.write_bytes(safetensors.numpy.save(means))
