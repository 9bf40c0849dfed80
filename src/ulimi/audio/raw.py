"""The headerless sample encodings that telephone lines deliver."""

import io
from typing import Literal

import soundfile

from ulimi.audio.resample import PHONE_RATE
from ulimi.common.arrays import Floats

Encoding = Literal["s16le", "mulaw", "alaw"]
BYTES_PER_SAMPLE: dict[Encoding, int] = {"s16le": 2, "mulaw": 1, "alaw": 1}
_SUBTYPES: dict[Encoding, str] = {"s16le": "PCM_16", "mulaw": "ULAW", "alaw": "ALAW"}


def decode_raw(data: bytes, encoding: Encoding) -> Floats:
    """Decode headerless mono samples to float32."""
    return read_raw(data, _SUBTYPES[encoding])


def read_raw(data: bytes, subtype: str) -> Floats:
    """Decode headerless mono samples in any of libsndfile's subtypes to float32."""
    options = {
        "format": "RAW",
        "samplerate": PHONE_RATE,
        "channels": 1,
        "endian": "FILE" if subtype == "GSM610" else "LITTLE",
    }
    with soundfile.SoundFile(io.BytesIO(data), subtype=subtype, **options) as raw:
        return raw.read(raw.frames, dtype="float32")
