"""The file formats that are read: their suffixes, their opening bytes, and FFmpeg's names for them."""

import re
from typing import NamedTuple


class RawFormat(NamedTuple):
    """How to read audio that has no header."""

    demuxer: str
    rate: int
    channels: int = 1


HEADERLESS = {
    **dict.fromkeys([".alaw", ".al", ".alw"], RawFormat("alaw", 8000)),
    **dict.fromkeys([".ulaw", ".ul", ".ulw", ".mu", ".mulaw"], RawFormat("mulaw", 8000)),
    **dict.fromkeys([".sln", ".slin"], RawFormat("s16le", 8000)),
    **{
        f".sln{rate // 1000}": RawFormat("s16le", rate)
        for rate in (12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
    },
    ".gsm": RawFormat("gsm", 8000),
    ".g722": RawFormat("g722", 16000),
}
"""Asterisk's files, by suffix. A real header overrules the suffix."""

SUFFIXES = frozenset(HEADERLESS) | {
    *(".3g2", ".3ga", ".3gp", ".3gpp", ".aac", ".ac3", ".adts", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".asf"),
    *(".au", ".avi", ".awb", ".bwf", ".caf", ".dss", ".dts", ".dv", ".eac3", ".ec3", ".f4a", ".f4v", ".flac", ".flv"),
    *(".gxf", ".latm", ".loas", ".m2a", ".m2t", ".m2ts", ".m4a", ".m4b", ".m4r", ".m4v", ".mka", ".mkv", ".mov"),
    *(".mp1", ".mp2", ".mp3", ".mp4", ".mpa", ".mpc", ".mpeg", ".mpg", ".mpga", ".mxf", ".nist", ".nut", ".oga"),
    *(".ogg", ".ogm", ".ogv", ".ogx", ".oma", ".opus", ".qcp", ".ra", ".rf64", ".rm", ".rmvb", ".shn", ".sph", ".spx"),
    *(".thd", ".tta", ".vob", ".voc", ".w64", ".wav", ".wav49", ".wave", ".weba", ".webm", ".wma", ".wmv", ".wtv"),
    ".wv",
}
"""Suffixes that always mean audio or video. `.ts` and `.mts` are also TypeScript's, so those go by content."""

DEMUXERS = (
    *("aac", "ac3", "aiff", "amr", "ape", "asf", "au", "avi", "caf", "dss", "dts", "dv", "eac3", "flac", "flv", "gxf"),
    *("loas", "matroska", "mov", "mp3", "mpc", "mpc8", "mpeg", "mpegts", "mxf", "nistsphere", "nut", "ogg", "oma"),
    *("qcp", "rm", "shn", "truehd", "tta", "voc", "w64", "wav", "wtv", "wv"),
)
"""Only formats that hold their own sound are allowed, so that a playlist cannot open another file."""

MATROSKA = b"\x1a\x45\xdf\xa3"
_HEADER = re.compile(
    rb"""
      (RIFF|RIFX|RF64|BW64) .{4} (WAVE|AVI) | riff\x2e\x91\xcf\x11
    | OggS\0 | fLaC | NIST_1A | \.snd | FORM .{4} AIF[FC] | \#!AMR | caff\0 | ID3[\x02-\x04] | FLV\x01
    | .{4} ftyp (?!hei|hev|mif|msf|avi|crx|jp2)  # MP4 and its kin, but not the image formats built on it
    | \x1a\x45\xdf\xa3                           # Matroska and WebM
    | \x30\x26\xb2\x75\x8e\x66                   # Windows Media
    | \x06\x0e\x2b\x34\x02\x05                   # MXF
    """,
    re.VERBOSE | re.DOTALL,
)
_MPEG_STREAM = re.compile(
    rb"""
      \xff [\xe3\xf1-\xf5\xf9-\xfd] | \x0b\x77      # a frame of MPEG audio, AAC or AC-3
    | \0\0\x01\xba                                  # a program stream
    | .{0,187}? (\x47 [\0-\x1f\x40-\x5f] .{186}){6} # packets of a transport stream, perhaps cut mid-packet
    | (.{4} \x47 [\0-\x1f\x40-\x5f] .{186}){6}      # the same with time codes (M2TS)
    """,
    re.VERBOSE | re.DOTALL,
)
HEADER_BYTES = 12
"""How many of a file's first bytes `has_header` needs."""
SIGNATURE_BYTES = 2048
"""How many of a file's first bytes `looks_like_audio` needs."""


def has_header(opening: bytes) -> bool:
    """Whether a file opens with a signature so distinct that raw samples would not match it by chance."""
    return _HEADER.match(opening) is not None


def looks_like_audio(opening: bytes) -> bool:
    """Whether a file opens as audio or video does."""
    return has_header(opening) or (b"\0" in opening and _MPEG_STREAM.match(opening) is not None)
