"""What a phone recogniser is. Its phones travel as rows of features, so that they are cached like any other."""

import zlib

import numpy as np

from ulimi.common.arrays import Floats, Mask
from ulimi.features.extractors import FeatureExtractor

_EXACT_INTEGERS = 2**24  # in a float32


class PhoneRecogniser(FeatureExtractor):
    """The settings of one recogniser. A new kind writes `recognise`, and is named in `systems/phonotactic.py`."""

    def recognise(self, samples: Floats) -> list[str]:
        """The phones and silences in 16 kHz `samples`. They must not depend on what was recognised before."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise an error that says what is missing, if it cannot run here."""

    def extract(self, samples: Floats, speech: Mask, device: str = "cpu") -> Floats:
        """(phones, 1): a checksum of each one's symbol, so that a recogniser need not be able to list its phones."""
        codes = [zlib.crc32(symbol.encode()) % _EXACT_INTEGERS for symbol in self.recognise(samples)]
        return np.array(codes, np.float32).reshape(-1, 1)
