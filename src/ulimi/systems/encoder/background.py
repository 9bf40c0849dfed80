"""The shipped mean embeddings of FLEURS's languages, against which a model tells languages that it lacks."""

from collections.abc import Iterable
from importlib import resources
from importlib.resources.abc import Traversable

import safetensors.numpy

from ulimi.common.arrays import Floats
from ulimi.common.languages import base_code
from ulimi.encoders.extractors import EmbeddingExtractor

_MERGING = {"int8-merged": "-merged", "int8-adaptive": "-adaptive"}  # the variants that move Whisper's embeddings


def background_file(extractor: EmbeddingExtractor) -> Traversable:
    """Where the means that suit an extractor lie, if any ship. Quantising moves them too little to count."""
    is_whisper = bool(extractor.head_languages())
    graph = _MERGING.get(extractor.variant, "") if is_whisper else f"-{extractor.depth}"
    graph += f"-masked{extractor.masking_db:g}" if extractor.masking_db else ""
    return resources.files("ulimi") / "assets" / "background" / f"{extractor.revision[-12:]}{graph}.safetensors"


def background_means(extractor: EmbeddingExtractor, without: Iterable[str]) -> list[Floats]:
    """The mean of each background language that is not among `without`."""
    file = background_file(extractor)
    means = safetensors.numpy.load(file.read_bytes()) if file.is_file() else {}
    return [means[code] for code in sorted(means.keys() - set(map(base_code, without)))]
