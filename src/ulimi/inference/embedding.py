"""One vector for a recording, in which languages lie apart and voices and microphones count for little."""

from collections.abc import Sequence

import numpy as np

from ulimi.audio.channels import distinct_channels
from ulimi.audio.decode import Audio
from ulimi.common.arrays import Floats
from ulimi.inference.ensemble import Ensemble, Evidence, pooled
from ulimi.systems.sampling import scored_parts
from ulimi.vad.windows import windows_of


def unit_norm(vectors: Floats) -> Floats:
    """Each row scaled to a length of one, so that a dot product is a cosine. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.finfo(np.float32).tiny)


class Embedder:
    """Makes vectors from the first `stage` systems of an ensemble."""

    def __init__(self, ensemble: Ensemble, stage: int) -> None:
        self.ensemble, self.stage = ensemble, stage

    def vector(self, evidence: Sequence[Evidence]) -> Floats:
        [total] = pooled(evidence)
        parts = []
        for scores in self.ensemble.system_scores([total]):
            opinions = scores.opinions[0, 0]
            parts.append(unit_norm(opinions - opinions.mean()))
        return unit_norm(np.concatenate(parts)).astype(np.float32)

    def embed(self, audio: Audio) -> Floats | None:
        """The vector of all the speech, on every channel. None if there is none."""
        recipe, total = self.ensemble.recipe, list[Evidence]()
        for _, window in windows_of(audio, distinct_channels(audio), recipe.speech):
            for part in scored_parts(window.seconds, recipe.split_seconds):
                total = pooled([*total, self.ensemble.extract(window.excerpt(*part) if part else window, [self.stage])])
        return self.vector(total) if total else None
