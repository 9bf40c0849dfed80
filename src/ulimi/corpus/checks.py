"""The cheap checks on a corpus: those that need only its index. `train` and `audit` both run them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.wording import counted, listed
from ulimi.corpus.folds import linked
from ulimi.corpus.index import ClipIndex

ENOUGH_SECONDS, ENOUGH_SPEAKERS = 60, 5
_NARROW_HZ = 4300
_SAME_SHAPE = 0.99  # correlation of two clips' fingerprints
_SAME_LENGTH_SECONDS = 0.15
_NEIGHBOURS = 2000  # clips of nearly one length that each is compared with


@dataclass(frozen=True)
class Finding:
    check: Literal[
        "unreadable", "no_speech", "speech", "speakers", "duplicates", "channel", "non_speech", "mislabelled"
    ]
    problem: str
    remedy: str
    clips: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.problem}. {self.remedy}"


def cheap_checks(indexes: Sequence[ClipIndex]) -> list[Finding]:
    spoken = [index for index in indexes if index.windows]
    findings = [*_amounts(indexes), *_duplicates(spoken), *_channels(spoken)]
    if silent := tuple(str(index.clip.path) for index in indexes if not (index.windows or index.error)):
        problem = f"no speech in {counted(len(silent), 'clip')}, such as {silent[0]}"
        findings.append(Finding("no_speech", problem, "Training leaves them out", silent))
    return findings


def _amounts(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    seconds: dict[str, float] = defaultdict(float)
    speakers: dict[str, set[str | None]] = defaultdict(set)
    for index in indexes:
        seconds[index.clip.language] += index.seconds
        speakers[index.clip.language].add(index.clip.speaker)
    if short := [
        f"{language} ({total:.0f} s)" for language, total in sorted(seconds.items()) if total < ENOUGH_SECONDS
    ]:
        yield Finding("speech", f"too little speech in {listed(short)}", f"Record at least {ENOUGH_SECONDS} s of each")
    if unnamed := sorted(language for language, names in speakers.items() if None in names):
        yield Finding(
            "speakers",
            f"no speaker labels in {listed(unnamed)}, so clips are grouped by recording. If one voice is in several "
            "recordings, the cross-validated accuracy and the probabilities will be too high",
            "Add a speaker column, or a folder for each speaker",
        )
    if few := sorted(f"{key} ({len(n)})" for key, n in speakers.items() if None not in n and len(n) < ENOUGH_SPEAKERS):
        problem = f"too few speakers in {listed(few)}, so a model may learn the voices"
        yield Finding("speakers", problem, f"Record at least {ENOUGH_SPEAKERS} of each")


def _duplicates(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    """Clips with the same samples, or of one length and shape, as a re-encoded copy is."""
    if not indexes:
        return
    ordered = sorted(indexes, key=lambda index: index.duration)
    ties: list[list[object]] = [[place.key for place in index.windows] for index in ordered]
    shapes = np.array([np.frombuffer(index.fingerprint, np.int8) for index in ordered], np.float32)
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-9
    durations = np.array([index.duration for index in ordered])
    for number, end in enumerate(np.searchsorted(durations, durations + _SAME_LENGTH_SECONDS)):
        alike = shapes[number + 1 : min(end, number + _NEIGHBOURS)] @ shapes[number] > _SAME_SHAPE
        if alike.any():
            ties[number].append(number)
            ties[number + 1 + alike.argmax()].append(number)
    copies = [(ordered[first].clip, ordered[n].clip) for n, first in enumerate(linked(ties)) if first != n]
    if copies:
        pairs = tuple(f"{copy.path} = {first.path}" for first, copy in copies)
        clashes = sum(first.language != copy.language for first, copy in copies)
        problem = counted(len(copies), "duplicate clip") + f", {clashes} under another label" * bool(clashes)
        yield Finding("duplicates", f"{problem}, such as {pairs[0]}", "Keep one copy of each", pairs)


def _channels(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    languages, labels = np.unique([index.clip.language for index in indexes], return_inverse=True)
    if len(languages) < 2:
        return
    traits = {
        "sample rate": [f"{index.rate} Hz" for index in indexes],
        "codec": [index.codec for index in indexes],
        "bandwidth": ["telephone band" if index.bandwidth_hz <= _NARROW_HZ else "wide band" for index in indexes],
    }
    remedy = "A model may learn that and not the language. Record every language in the same ways"
    for trait, values in traits.items():
        marked = []
        for value in sorted(set(values), key=lambda value: (values.count(value), value)):
            shares = np.bincount(labels, np.array(values) == value) / np.bincount(labels)
            rest = (shares.sum() - shares) / (len(shares) - 1)
            explained = shares.var() / (shares.mean() * (1 - shares.mean()) + 1e-9)
            if (odd := (shares - rest >= 0.7) | ((explained >= 0.6) & (shares > 0.8))).any():
                marked.append(f"{value} marks {listed(languages[odd].tolist())}")
        if marked:
            yield Finding("channel", f"the {trait} predicts the label: {marked[0]}", remedy)
    for trait, field, unit, least in [("loudness", "loudness_db", "dB", 6), ("bandwidth", "bandwidth_hz", "Hz", 1500)]:
        by_speaker: dict[tuple[str, str], list[float]] = defaultdict(list)
        for index in indexes:
            by_speaker[index.clip.group].append(getattr(index, field))
        typical, owners = np.array([np.median(each) for each in by_speaker.values()]), np.array([*by_speaker])[:, 0]
        gaps = {name: _standing_out(typical[owners == name], typical[owners != name]) for name in languages.tolist()}
        if apart := [f"{name} ({gap:+.0f} {unit})" for name, gap in gaps.items() if abs(gap) >= least]:
            yield Finding("channel", f"the {trait} predicts the label: {listed(apart)} against the rest", remedy)


def _standing_out(own: Floats, rest: Floats) -> float:
    """The gap between the medians, if nearly all of `own` lie to one side of `rest` and chance would not do that."""
    ordered = np.sort(rest)
    below = (np.searchsorted(ordered, own) + np.searchsorted(ordered, own, "right")).mean() / (2 * len(rest))
    error = np.sqrt((len(own) + len(rest) + 1) / (12 * len(own) * len(rest)))  # of Mann and Whitney's statistic
    return float(np.median(own) - np.median(rest)) if abs(below - 0.5) >= max(0.43, 2.8 * error) else 0.0
