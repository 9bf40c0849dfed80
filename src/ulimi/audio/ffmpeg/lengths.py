"""How long a track is, and whether its file is truncated. For many formats FFmpeg's duration is only an estimate."""

import av
from av.container import InputContainer

from ulimi.audio.ffmpeg.containers import demuxer_name
from ulimi.audio.ffmpeg.demux import MediaFile, TrackFrames
from ulimi.audio.ffmpeg.headers import mp3_is_truncated

# The header states each track's length.
_STATED = ("aiff", "ape", "au", "caf", "flac", "mov", "mxf", "nistsphere", "tta", "w64", "wav", "wv")
# The duration comes from a timestamp, though perhaps another track's. For the rest it comes from the opening bit rate.
_TIMED = ("asf", "avi", "flv", "matroska", "nut", "ogg", "rm", "wtv")
_SIZED = ("aiff", "mov", "w64")  # the header states where the last packet ends
_MIN_BYTES_PER_SECOND = 20  # what compressed silence takes
_MIN_PRESENT_SHARE, _SLACK_SECONDS = 0.9, 0.1


def stated_seconds(container: InputContainer, stream: av.AudioStream) -> float:
    """Return the track's duration according to FFmpeg, or 0."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return (container.duration or 0) / av.time_base


def is_longer_than(container: InputContainer, stream: av.AudioStream, seconds: float) -> bool:
    """Whether the track certainly lasts over `seconds`, found without decoding. This may use up the packets."""
    context = stream.codec_context
    bytes_per_second = (context.bit_rate or 0) / 8 if context.name.startswith("pcm_") else 0
    # A header may lie, so it is believed only where the file is large enough.
    room = (container.size or 0) / (bytes_per_second or _MIN_BYTES_PER_SECOND)
    if min(stated_seconds(container, stream), room) <= seconds:
        return False
    if demuxer_name(container) in _STATED + _TIMED or bytes_per_second:
        return True
    ticks_left = seconds / (stream.time_base or 1)
    for packet in container.demux(stream):
        ticks_left -= packet.duration or 0
        if ticks_left < 0:
            return True
    return False


def is_truncated(media: MediaFile, frames: TrackFrames) -> bool:
    """Whether a file ends before its header says it does. Call once `frames` has been read to its end."""
    demuxer = demuxer_name(frames.container)
    if demuxer == "wav" and media.wav:
        return media.wav.truncated
    if demuxer == "mp3":
        return mp3_is_truncated(media.file)
    if demuxer in _SIZED and frames.last_packet_cut:
        return True
    stated = stated_seconds(frames.container, frames.stream)
    return demuxer in _STATED and frames.clock.seconds < _MIN_PRESENT_SHARE * stated - _SLACK_SECONDS
