"""AMR and AMR-WB with discontinuous transmission, which is how phones record.

In a pause the encoder sends a description of the background noise, or no data. FFmpeg's decoders refuse such
frames, though each is 20 ms of the recording. The layout of a frame is in RFC 4867, section 5.3.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import av
import numpy as np

from ulimi.common.arrays import Floats

_FRAMES_A_SECOND = 50
_TYPE_SHIFT, _TYPE_MASK, _PADDING_MASK = 3, 0x0F, 0x83  # of a frame's first byte


class _Codec(NamedTuple):
    rate: int
    speech_bytes: tuple[int, ...]
    """The size of a frame of speech, by its type."""
    silence_bytes: dict[int, int]
    """The size of a frame without speech, by its type."""


AMR_CODECS = {
    "amrnb": _Codec(8000, (13, 14, 16, 18, 20, 21, 27, 32), {8: 6, 9: 7, 10: 6, 11: 6, 15: 1}),
    "amrwb": _Codec(16000, (18, 24, 33, 37, 41, 47, 51, 59, 61), {9: 6, 14: 1, 15: 1}),
}


class AmrDecoder:
    """Decodes packets as FFmpeg's codec context does, and gives silence for each frame without speech."""

    def __init__(self, context: av.AudioCodecContext) -> None:
        self._codec, self._layout = AMR_CODECS[context.name], context.layout
        # One channel may pause while another speaks, so each has a decoder of its own.
        self._decoders = [
            cast(av.AudioCodecContext, av.CodecContext.create(context.name, "r")) for _ in context.layout.channels
        ]

    def decode(self, packet: "av.Packet[Any]") -> list[av.AudioFrame]:
        """Return the packet's audio as one frame. A damaged packet raises FFmpeg's error."""
        channels = len(self._decoders)
        frames = list(self._split(bytes(packet) if packet.size else b""))
        whole = len(frames) // channels * channels
        if not whole:
            return []
        samples = [
            np.concatenate([self._samples(decoder, frame) for frame in frames[channel:whole:channels]])
            for channel, decoder in enumerate(self._decoders)
        ]
        decoded = av.AudioFrame.from_ndarray(np.array(samples), "fltp", self._layout.name)
        decoded.sample_rate, decoded.pts = self._codec.rate, packet.pts
        return [decoded]

    def _split(self, data: bytes) -> Iterator[bytes | None]:
        """Yield each frame of speech, and None for each frame of silence. A packet of 3GP may hold several."""
        position = 0
        while position < len(data):
            frame_type = data[position] >> _TYPE_SHIFT & _TYPE_MASK
            if frame_type < len(self._codec.speech_bytes):
                size = self._codec.speech_bytes[frame_type]
                yield data[position : position + size]
            elif frame_type in self._codec.silence_bytes and not data[position] & _PADDING_MASK:
                size = self._codec.silence_bytes[frame_type]
                yield None
            else:
                raise av.InvalidDataError(0, "not a frame of AMR")
            position += size

    def _samples(self, decoder: av.AudioCodecContext, frame: bytes | None) -> Floats:
        if frame is None:
            return np.zeros(self._codec.rate // _FRAMES_A_SECOND, np.float32)
        [decoded] = decoder.decode(av.Packet(frame))
        return cast(Floats, decoded.to_ndarray()[0])
