"""Audio that is still arriving on a pipe."""

import io
from collections.abc import Iterator

import av

from ulimi.audio.decode import ANY_TAGS, CONTAINERS, OPTIONS
from ulimi.audio.resample import WIDE_RATE
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError


class _Unbuffered:
    """Hands over what has arrived, where `read` would wait to fill a buffer."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        self.read = pipe.read1


def decode_pipe(pipe: io.BufferedReader) -> Iterator[Floats]:
    """Mono 16 kHz chunks of a stream that has a header, such as WAV or Ogg."""
    options = {
        **OPTIONS,
        "format_whitelist": CONTAINERS,
        "max_size": "1024",
        "analyzeduration": "1",
        "ignore_length": "1",
    }
    converter = av.AudioResampler("flt", "mono", WIDE_RATE)
    try:
        with av.open(_Unbuffered(pipe), "r", container_options=options, **ANY_TAGS) as container:
            for frame in container.decode(audio=0):
                frame.pts = None
                yield from (converted.to_ndarray()[0] for converted in converter.resample(frame))
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise AudioError(
            "the stream is not audio with a header. For raw samples, give --rate and --encoding"
        ) from error
