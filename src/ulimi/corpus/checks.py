"""The cheap checks on a corpus: those that need only its index. `train` and `audit` both run them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.wording import counted, listed
from ulimi.corpus.folds import connected_components
from ulimi.corpus.index import ClipIndex

ENOUGH_SECONDS, ENOUGH_SPEAKERS = 60, 5
_TELEPHONE_HZ = 4300
_SAME_FINGERPRINT = 0.99  # correlation of two clips' fingerprints
_SAME_LENGTH_SECONDS = 0.15
_NEIGHBOURS = 2000  # clips of nearly one length that each is compared with
_OVERRUN_SECONDS = 2.0  # a clip's end may pass its file's by this much, from rounding
_LOUDNESS_GAP_DB, _BANDWIDTH_GAP_HZ = 6, 1500
_MARKING_SHARE_GAP = 0.7  # a value marks a language if its share of the clips is this far above the others'...
_MARKING_VARIANCE, _MARKING_SHARE = 0.6, 0.8  # ...or if the label explains this much of it, and its share is this high
_LEAST_AUC_SHIFT, _STANDARD_ERRORS = 0.43, 2.8


@dataclass(frozen=True)
class Finding:
    """One problem with a corpus. `clips` has a line for each clip concerned."""

    check: Literal[
        "unreadable", "times", "no_speech", "speech", "speakers", "duplicates", "channel", "non_speech", "mislabelled"
    ]
    problem: str
    remedy: str
    clips: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.problem}. {self.remedy}"


def cheap_checks(indexes: Sequence[ClipIndex]) -> list[Finding]:
    """The problems that a corpus's index shows: in its times, amounts, duplicates and channels."""
    spoken = [index for index in indexes if index.windows]
    findings = [*_overruns(indexes), *_amounts(indexes), *_duplicates(spoken), *_channels(spoken)]
    if silent := tuple(index.clip.description for index in indexes if not (index.windows or index.error)):
        problem = f"no speech in {counted(len(silent), 'clip')}, such as {silent[0]}"
        findings.append(Finding("no_speech", problem, "Training leaves them out", silent))
    return findings


def _overruns(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    """Clips that end well after their files do, as they would if the times were not in seconds."""
    clips = tuple(
        f"{index.clip.description} to {index.clip.end:g} s"
        for index in indexes
        if index.clip.end and not index.error and index.clip.end > index.clip.start + index.duration + _OVERRUN_SECONDS
    )
    if clips:
        problem = f"the file ends before the end time of {counted(len(clips), 'clip')}, such as {clips[0]}"
        yield Finding("times", problem, "If the times are not seconds, put the unit in the heading: end_ms", clips)


def _amounts(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    """Languages with too little speech, or with too few named speakers."""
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
    """Clips with the same samples, or of one length and fingerprint, as a re-encoded copy is."""
    if not indexes:
        return
    ordered = sorted(indexes, key=lambda index: index.duration)
    keys: list[list[object]] = [[window.key for window in index.windows] for index in ordered]
    fingerprints = np.array([np.frombuffer(index.fingerprint, np.int8) for index in ordered], np.float32)
    fingerprints /= np.linalg.norm(fingerprints, axis=1, keepdims=True) + 1e-9
    durations = np.array([index.duration for index in ordered])
    for number, end in enumerate(np.searchsorted(durations, durations + _SAME_LENGTH_SECONDS)):
        alike = fingerprints[number + 1 : min(end, number + _NEIGHBOURS)] @ fingerprints[number] > _SAME_FINGERPRINT
        if alike.any():
            keys[number].append(number)
            keys[number + 1 + alike.argmax()].append(number)
    originals = connected_components(keys)
    copies = [(ordered[first].clip, ordered[number].clip) for number, first in enumerate(originals) if first != number]
    if copies:
        pairs = tuple(f"{copy.description} = {first.description}" for first, copy in copies)
        clashes = sum(first.language != copy.language for first, copy in copies)
        problem = counted(len(copies), "duplicate clip") + (f", {clashes} under another label" if clashes else "")
        yield Finding("duplicates", f"{problem}, such as {pairs[0]}", "Keep one copy of each", pairs)


def _channels(indexes: Sequence[ClipIndex]) -> Iterator[Finding]:
    """Properties of the recording channel that predict the label."""
    labels = [index.clip.language for index in indexes]
    if len(set(labels)) < 2:
        return
    remedy = "A model may learn that and not the language. Record every language in the same ways"
    categories = {
        "sample rate": [f"{index.rate} Hz" for index in indexes],
        "codec": [index.codec for index in indexes],
        "bandwidth": ["telephone band" if each.bandwidth_hz <= _TELEPHONE_HZ else "wide band" for each in indexes],
    }
    for name, values in categories.items():
        if marker := _marking_value(values, labels):
            yield Finding("channel", f"the {name} predicts the label: {marker}", remedy)
    measures = [
        ("loudness", [index.loudness_db for index in indexes], "dB", _LOUDNESS_GAP_DB),
        ("bandwidth", [index.bandwidth_hz for index in indexes], "Hz", _BANDWIDTH_GAP_HZ),
    ]
    for name, numbers, unit, least in measures:
        gaps = _language_gaps(numbers, indexes)
        if apart := [f"{language} ({gap:+.0f} {unit})" for language, gap in gaps.items() if abs(gap) >= least]:
            yield Finding("channel", f"the {name} predicts the label: {listed(apart)} against the rest", remedy)


def _marking_value(values: Sequence[str], labels: Sequence[str]) -> str | None:
    """The rarest of the clips' values that sets some languages apart, with those languages, in words."""
    languages, numbers = np.unique(labels, return_inverse=True)
    for value, _ in sorted(Counter(values).items(), key=lambda entry: (entry[1], entry[0])):
        shares = np.bincount(numbers, np.array(values) == value) / np.bincount(numbers)
        others_share = (shares.sum() - shares) / (len(shares) - 1)
        explained_variance = shares.var() / (shares.mean() * (1 - shares.mean()) + 1e-9)
        marked = shares - others_share >= _MARKING_SHARE_GAP
        marked |= (explained_variance >= _MARKING_VARIANCE) & (shares > _MARKING_SHARE)
        if marked.any():
            return f"{value} marks {listed(languages[marked].tolist())}"
    return None


def _language_gaps(values: Sequence[float], indexes: Sequence[ClipIndex]) -> dict[str, float]:
    """Each language's `_significant_gap` from the rest in one measure of the clips. A speaker counts once."""
    by_speaker: dict[tuple[str, str], list[float]] = defaultdict(list)
    for index, value in zip(indexes, values, strict=True):
        by_speaker[index.clip.group].append(value)
    medians = np.array([np.median(each) for each in by_speaker.values()])
    labels = np.array([language for language, _ in by_speaker])
    return {
        language: _significant_gap(medians[labels == language], medians[labels != language])
        for language in np.unique(labels).tolist()
    }


def _significant_gap(own: Floats, rest: Floats) -> float:
    """The difference of the medians, if a Mann-Whitney test finds nearly all of `own` to one side of `rest`; else 0."""
    ordered = np.sort(rest)
    auc = (np.searchsorted(ordered, own) + np.searchsorted(ordered, own, "right")).mean() / (2 * len(rest))
    standard_error = np.sqrt((len(own) + len(rest) + 1) / (12 * len(own) * len(rest)))
    if abs(auc - 0.5) < max(_LEAST_AUC_SHIFT, _STANDARD_ERRORS * standard_error):
        return 0.0
    return float(np.median(own) - np.median(rest))
