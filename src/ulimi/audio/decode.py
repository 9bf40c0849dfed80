"""The one door for audio: a path, a file object or an array, read in blocks."""

import itertools
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from ulimi.audio.wav import understates_length
from ulimi.common.arrays import Floats
from ulimi.common.errors import AudioError, TooLongError, UsageError


class Upload(NamedTuple):
    """A file object with a name to go by. The name is never opened."""

    file: IO[bytes]
    name: str


Source = str | os.PathLike[str] | IO[bytes] | Upload | NDArray[Any]

MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CHANNELS = 32
MAX_SECONDS = 100 * 3600.0
BLOCK_SECONDS = 20
_MAX_BLOCK_SAMPLES = 1 << 21  # over all channels
_MAX_AMPLITUDE = 2.0**32  # floats on any integer scale pass, and their squares stay finite
_MAX_DAMAGED_SHARE = 0.1  # of packets; players pass over the odd bad one, and so do we
_SEEK_LEAD_SECONDS = 0.5  # lossy decoders need a run-up
_SEEKS_EXACTLY = ("pcm_", "flac", "opus", "mp3", "aac")  # other codecs are decoded from the start

# Asterisk's files have no header, so the suffix gives FFmpeg's format and the sample rate. A real header overrules it.
HEADERLESS = {
    **dict.fromkeys([".alaw", ".al", ".alw"], ("alaw", 8000)),
    **dict.fromkeys([".ulaw", ".ul", ".ulw", ".mu", ".mulaw"], ("mulaw", 8000)),
    **dict.fromkeys([".sln", ".slin"], ("s16le", 8000)),
    **{f".sln{rate // 1000}": ("s16le", rate) for rate in (12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)},
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 16000),
}
_HEADERS = (b"RIFF", b"RIFX", b"RF64", b"OggS", b"fLaC", b"NIST", b".snd", b"FORM", b"#!AM", b"ID3\x03", b"ID3\x04")
SUFFIXES = frozenset(HEADERLESS) | {
    *(".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".avi", ".awb", ".caf", ".flac"),
    *(".flv", ".m4a", ".m4b", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mp3", ".mp4", ".mpeg", ".mpg", ".nist"),
    *(".oga", ".ogg", ".ogv", ".opus", ".rf64", ".sph", ".spx", ".w64", ".wav", ".wav49", ".weba", ".webm"),
    *(".wma", ".wmv", ".wv"),
}
# Only formats that hold their own sound, and no protocol at all: a playlist cannot open another file or address.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,shn,w64,wav,wv"
)
# Tags may be in any encoding. PyAV 19, which Python 3.11 cannot have, always allows that and has no such option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
OPTIONS = {
    "protocol_whitelist": "none",
    "max_size": "32768",  # bytes in a WAV packet; the default spends more time in Python than in decoding
    "max_probe_packets": "1",
}

# The format is not known until the file is open, so each demuxer is offered the others' options too.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module="ulimi")


def as_float(samples: NDArray[Any]) -> Floats:
    """Samples of any numeric type as float32, with an integer type's full scale at 1."""
    if samples.dtype.kind not in "iuf":
        raise AudioError(f"the samples have type {samples.dtype}. Give integers or floats")
    if samples.dtype.kind == "f":
        if not np.abs(samples).max(initial=0).astype(float) <= _MAX_AMPLITUDE:
            raise AudioError("some samples are NaN or infinite. Export the recording again")
        return samples.astype(np.float32, copy=False)
    # NumPy makes int64 of Python's integers, and no recorder does: take those as 16-bit.
    full_scale = 2.0 ** (15 if samples.itemsize == 8 else 8 * samples.itemsize - 1)
    return (samples.astype(np.float32) - (full_scale if samples.dtype.kind == "u" else 0)) / full_scale


def check_rate(rate: float) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"a sample rate of {rate} Hz is outside {MIN_RATE} to {MAX_RATE}. Resample the audio")


@dataclass
class Audio:
    """An open recording. `blocks` can be read more than once."""

    rate: int
    channels: int
    codec: str
    max_seconds: float
    seconds_read: float = 0.0
    """By the latest call of `blocks`."""
    cut_short: bool = False
    """Whether the file ended before its header said it would; known once it has been read to the end."""

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise AudioError(f"it has {self.channels} channels, and the limit is {MAX_CHANNELS}. Mix it down")

    def blocks(self, start: float = 0.0, end: float | None = None) -> Iterator[Floats]:
        """Yield float32 blocks of shape (channels, samples), from `start` to `end` in seconds."""
        first, last = round(start * self.rate), None if end is None else round(end * self.rate)
        self.seconds_read = 0.0
        for position, block in self._placed_blocks(first):
            wanted = block[:, max(first - position, 0) : None if last is None else max(last - position, 0)]
            position += block.shape[1]
            if position - first > self.max_seconds * self.rate:
                raise self._too_long()
            if wanted.size:
                self.seconds_read += wanted.shape[1] / self.rate
                yield as_float(wanted)
            if last is not None and position >= last:
                break
        if not self.seconds_read:
            raise AudioError(f"it ends before {start:g} s. Check the times" if start else "it holds no samples")

    def _too_long(self) -> TooLongError:
        return TooLongError(f"it is longer than the limit of {self.max_seconds:g} s. Cut it into parts")

    @property
    def _block_samples(self) -> int:
        return min(BLOCK_SECONDS * self.rate, _MAX_BLOCK_SAMPLES // self.channels)

    def _placed_blocks(self, first: int) -> Iterator[tuple[int, NDArray[Any]]]:
        """Blocks from sample `first` or before, each with the number of its first sample."""
        raise NotImplementedError


class _ArrayAudio(Audio):
    def __init__(self, samples: NDArray[Any], rate: int, max_seconds: float) -> None:
        if samples.ndim not in (1, 2) or not samples.size:
            raise AudioError(f"the samples have shape {samples.shape}. Give (samples,) or (samples, channels)")
        samples = np.atleast_2d(samples)
        self._samples = samples if samples.shape[0] <= samples.shape[1] else samples.T
        super().__init__(int(rate), len(self._samples), str(samples.dtype), max_seconds)

    def _placed_blocks(self, first: int) -> Iterator[tuple[int, NDArray[Any]]]:
        for position in range(first, self._samples.shape[1], self._block_samples):
            yield position, self._samples[:, position : position + self._block_samples]


class _FileAudio(Audio):
    def __init__(self, file: IO[bytes], suffix: str, stack: ExitStack, max_seconds: float) -> None:
        self._listlike = suffix in (".csv", ".tsv", ".scp", ".json", ".jsonl")
        file.seek(0)
        opening = file.read(4)
        form, rate = HEADERLESS[suffix] if suffix in HEADERLESS and opening not in _HEADERS else (None, 0)
        self._file, self._format = file, form
        self._options = {**OPTIONS, "format_whitelist": form or CONTAINERS, "sample_rate": str(rate)}
        if opening == b"RIFF" and understates_length(file):
            self._options["ignore_length"] = "1"
        self._big_endian = opening == b"RIFX"  # FFmpeg reads this header, then takes the samples as little-endian
        self._unread: InputContainer | None = stack.enter_context(self._open())
        if not self._unread.streams.audio:
            raise AudioError("it has no sound track")
        decoder = self._unread.streams.audio[0].codec_context
        if decoder is None or not decoder.sample_rate:
            if self._unread.format.name == "nistsphere":
                raise AudioError(
                    "it is NIST SPHERE in a coding that FFmpeg lacks, such as shorten mu-law. "
                    "Convert it with: sph2pipe -p -f wav IN.sph OUT.wav"
                )
            raise AudioError("its sound is damaged or in a codec that FFmpeg lacks. Convert it to WAV")
        super().__init__(decoder.sample_rate, decoder.layout.nb_channels, decoder.name, max_seconds)
        # A header may lie, so it is believed only where the file is large enough: silence takes 20 bytes a second.
        if min(
            (self._unread.duration or 0) / av.time_base, (self._unread.size or 0) / 20
        ) > max_seconds * 1.01 and not self.codec.startswith("pcm_"):
            raise self._too_long()

    def _open(self) -> InputContainer:
        self._file.seek(0)
        try:
            return av.open(self._file, "r", format=self._format, container_options=self._options, **ANY_TAGS)
        except (av.FFmpegError, OSError) as error:
            if self._listlike:
                raise AudioError("it is a list, not audio. Give the recordings themselves, or their folder") from error
            raise AudioError("it is not audio, or is cut short. Check that it plays, or convert it to WAV") from error

    def _placed_blocks(self, first: int) -> Iterator[tuple[int, NDArray[Any]]]:
        container, self._unread = self._unread or self._open(), None
        with container:
            stream = container.streams.audio[0]
            origin, tick = stream.start_time or 0, float(stream.time_base or 0)
            position = 0
            try:
                seek_seconds = first / self.rate - _SEEK_LEAD_SECONDS
                if seeks := bool(seek_seconds > 0 and tick and self.codec.startswith(_SEEKS_EXACTLY)):
                    container.seek(origin + int(seek_seconds / tick), stream=stream)
                frames = self._frames(container)
                for frame in itertools.islice(frames, 1):
                    position = round(((frame.pts or 0) - origin) * tick * self.rate) if seeks else 0
                    for block in self._gather(itertools.chain([frame], frames)):
                        yield position, block
                        position += block.shape[1]
            except (av.FFmpegError, OSError, OverflowError) as error:
                raise AudioError(f"it is damaged after {position / self.rate:.1f} s. Export it again") from error
            self.cut_short |= position / self.rate < 0.9 * (stream.duration or 0) * tick - 0.1

    def _decoder(self, container: InputContainer) -> Callable[[Any], Iterable[av.AudioFrame]]:
        own = container.streams.audio[0].codec_context
        if not (self._big_endian and own.name.endswith("le")):
            return own.decode
        swapped = cast(av.AudioCodecContext, av.CodecContext.create(f"{own.name[:-2]}be", "r"))
        swapped.sample_rate, swapped.layout = own.sample_rate, own.layout
        return swapped.decode

    def _frames(self, container: InputContainer) -> Iterator[av.AudioFrame]:
        packets = damaged = 0
        decode = self._decoder(container)
        for packet in container.demux(container.streams.audio[0]):
            packets += 1
            self.cut_short |= packet.is_corrupt and "ignore_length" not in self._options
            try:
                yield from decode(packet)
            except av.InvalidDataError:
                damaged += 1
        if damaged > max(1, _MAX_DAMAGED_SHARE * packets):
            raise AudioError(f"{damaged} of its {packets} packets are damaged. Export it again")

    def _gather(self, frames: Iterable[av.AudioFrame]) -> Iterator[NDArray[Any]]:
        """Join the codec's small frames into blocks, in the opening rate and layout: joined MP3s change theirs."""
        layout, size = None, self._block_samples
        for _, alike in itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.nb_channels, f.format.name)):
            queue, converter = av.AudioFifo(), None
            for frame in itertools.chain(alike, [None]):
                if frame is not None:
                    frame.pts = None
                    queue.write(frame)
                if (frame is None or queue.samples >= size) and (joined := queue.read()) is not None:
                    layout = layout or joined.layout
                    converter = converter or av.AudioResampler("flt", layout, self.rate)
                    for converted in converter.resample(joined):
                        yield converted.to_ndarray().reshape(-1, layout.nb_channels).T


def source_name(source: Source) -> str | None:
    """The path as it was given, or None for audio that has none."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else None


@contextmanager
def open_audio(source: Source, rate: int | None = None, *, max_seconds: float = MAX_SECONDS) -> Iterator[Audio]:
    """Open a path, a binary file object, or an array with its `rate`. Errors inside the block name the file."""
    name = source_name(source)
    try:
        with ExitStack() as stack:
            if isinstance(source, np.ndarray):
                if rate is None:
                    raise UsageError("an array of samples needs its sample rate. Pass rate=8000, for example")
                yield _ArrayAudio(source, rate, max_seconds)
            else:
                file = _seekable(source.file if isinstance(source, Upload) else source, stack)
                yield _FileAudio(file, Path(name or "").suffix.lower(), stack, max_seconds)
    except AudioError as error:
        raise type(error)(f"{name}: {error}" if name else str(error)) from error


def _seekable(source: str | os.PathLike[str] | IO[bytes], stack: ExitStack) -> IO[bytes]:
    try:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
        elif not hasattr(source, "read"):
            raise UsageError(f"audio is a path, a binary file object or a NumPy array, not {type(source).__name__}")
        if not source.seekable():  # MP4 keeps its index at the end, and stereo is read twice
            pipe, source = source, stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(pipe, source)
        source.seek(0)
        if not source.read(1):
            raise AudioError("the file is empty. Record or copy it again")
    except OSError as error:
        raise AudioError(f"cannot read it ({error.strerror or error}). Check the path") from error
    return source


def read_audio(source: Source, rate: int | None = None) -> tuple[Floats, int]:
    """A whole recording as (channels, samples), and its rate."""
    with open_audio(source, rate) as audio:
        return np.concatenate(list(audio.blocks()), axis=1), audio.rate
