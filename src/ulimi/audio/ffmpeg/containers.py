"""Opening a container with FFmpeg, choosing its audio tracks, and decoding their packets."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from ulimi.audio.ffmpeg.amr import AMR_CODECS, AmrDecoder
from ulimi.audio.ffmpeg.formats import DEMUXERS, RawFormat, has_header
from ulimi.common.errors import AudioError, UsageError

_OPTIONS = {
    "protocol_whitelist": "none",  # nothing in a file can make FFmpeg open another file or an address
    "max_size": "32768",  # bytes in a WAV packet; the default spends more time in Python than in decoding
}
_NO_CODEC_PROBE = {"max_probe_packets": "1"}  # or FFmpeg searches a WAV's samples for DTS; a broadcast needs the probe
# Tags may be in any encoding. PyAV 19, which Python 3.11 cannot have, always allows that and has no such option.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
_MAX_DAMAGED_SHARE = 0.1  # of packets; players pass over the odd bad one, and so do we
_SIDE_TRACK = Disposition.comment | Disposition.visual_impaired

UNLISTED_TRACKS = ("mpeg", "flv")
"""Demuxers that learn of a track only when its first packet comes."""
LONG_PROBE = {"analyzeduration": str(3600 * av.time_base), "probesize": str(256 << 20)}
"""Options that look far into such a file for its sound. What is read is held in memory."""
SMALL_PACKETS = {"max_size": "4096"}
"""Options for a short WAV. FFmpeg tries every format on the first packet, which is slow if that is large."""

# The format is not known until the file is open, so each demuxer is offered the others' options too.
warnings.filterwarnings("ignore", "The demuxer did not use these options", module="ulimi")


def open_container(file: Any, opening: bytes, raw: RawFormat | None, options: dict[str, str]) -> InputContainer:
    """Open an object that has `read`, and perhaps `seek` and `tell`, and whose first bytes are `opening`.

    `raw` says how to read it if it has no header. `options` are added to FFmpeg's.
    """
    demuxer = None
    if has_header(opening):
        options = options | _NO_CODEC_PROBE
    elif raw:
        demuxer, options = raw.demuxer, options | {"sample_rate": str(raw.rate), "ch_layout": f"{raw.channels}C"}
    options = _OPTIONS | options | {"format_whitelist": demuxer or ",".join(DEMUXERS)}
    return av.open(file, "r", format=demuxer, container_options=options, **_ANY_TAGS)


def demuxer_name(container: InputContainer) -> str:
    """Return the name of the container's format, as `DEMUXERS` spells it."""
    return container.format.name.partition(",")[0]


def check_track(track: object) -> None:
    is_number = isinstance(track, Integral) and not isinstance(track, bool) and int(track) >= 0
    if not is_number and track not in ("default", "all"):
        raise UsageError(f"the track {track!r:.40} is not known. Give default, all, or a number from 0")


def choose_tracks(track: int | str, count: int, default: int = 0) -> list[int]:
    """Return the numbers of the audio tracks that `track` means, among `count`."""
    if not count:
        raise AudioError("it has no sound track")
    if isinstance(track, str):
        return list(range(count)) if track == "all" else [default]
    if track >= count:
        raise AudioError(f"it has no audio track {track}. Tracks count from 0, and it has {count}")
    return [int(track)]


def default_track(streams: Sequence[av.AudioStream]) -> int:
    """Return the first track marked default, or else the first. A commentary or an audio description comes last."""
    flags = [Disposition(stream.disposition) for stream in streams]
    ranks = [(Disposition.default not in each, bool(each & _SIDE_TRACK)) for each in flags]
    return ranks.index(min(ranks)) if ranks else 0


def other_tracks_note(track: int, count: int) -> str:
    """Return the remark that a file has other tracks than the one that was chosen by default."""
    return f"this is audio track {track} of {count}, counted from 0; for another, give --track N or --track all"


class PacketDecoder:
    """Decodes one track's packets, passing over damaged ones."""

    def __init__(self, stream: av.AudioStream, opening: bytes) -> None:
        """`opening` is the first bytes of the file."""
        context: av.AudioCodecContext | None = stream.codec_context
        if context is None:
            if demuxer_name(cast(InputContainer, stream.container)) == "nistsphere":
                raise AudioError(
                    "it is NIST SPHERE in a coding that FFmpeg lacks, such as shorten mu-law. "
                    "Convert it with: sph2pipe -p -f wav IN.sph OUT.wav"
                )
            raise AudioError("its sound is damaged or in a codec that FFmpeg lacks. Convert it to WAV")
        self.codec = context.name
        # FFmpeg reads a big-endian WAV's header, and then takes its samples as little-endian.
        if opening.startswith(b"RIFX") and self.codec.endswith("le"):
            swapped = cast(av.AudioCodecContext, av.CodecContext.create(self.codec.removesuffix("le") + "be", "r"))
            swapped.sample_rate, swapped.layout = context.sample_rate, context.layout
            context = swapped
        self._context = AmrDecoder(context) if self.codec in AMR_CODECS else context
        self._packets = self._damaged = 0

    def decode(self, packet: "av.Packet[Any]") -> list[av.AudioFrame]:
        self._packets += 1
        try:
            return self._context.decode(packet)
        except av.FFmpegError:
            self._damaged += 1
            return []

    def check_damage(self) -> None:
        """Raise an error if too many packets were damaged. Call it at the end of the track."""
        if self._damaged > max(1, _MAX_DAMAGED_SHARE * self._packets):
            raise AudioError(f"{self._damaged} of its {self._packets} packets are damaged. Export it again")
