"""The input of `adapt` and `label`: each talker of the user's recordings, with a label where there is one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ulimi.common.errors import CorpusError
from ulimi.common.languages import match, placeholder
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.index import ClipIndex, index_clips
from ulimi.corpus.labels import is_fair, is_stranger
from ulimi.corpus.reading import CorpusSource
from ulimi.curation.recordings import list_recordings
from ulimi.runtime import cache
from ulimi.runtime.executor import Executor
from ulimi.vad.detector import Method

MOST_TALKERS = 2000
"""How many unlabelled talkers are used, and how many labelled ones. More would move the means too little to count."""
STRANGER = ""
"""The label of a talker who is in none of the site's languages, or who is not speech at all."""
_DOUBTFUL_FOLDER = "doubtful"  # of `serve --collect`


@dataclass(frozen=True)
class Talker:
    index: ClipIndex
    """With the windows of one channel."""
    label: str | None = None
    """A language, `STRANGER`, or None if nobody has said."""
    is_fair: bool = False
    """Whether it was labelled without regard to the model's doubt, so that it may measure the model."""
    is_typical: bool = True
    """Whether it is among the calls as they come: not only in the table of labels, and not collected for its doubt."""

    @property
    def key(self) -> str:
        """A hash of its opening speech, which is the same under any name, and orders talkers at random."""
        return self.index.windows[0].key

    @property
    def speaker(self) -> str:
        """Equal for talkers who must not vouch for each other: those of one name or, with none, of one call."""
        clip = self.index.clip
        return f"speaker {clip.speaker.casefold()}" if clip.speaker else clip.recording


def label_of(word: str, known: Sequence[str]) -> str | None:
    """What a person's answer means: a language, as `known` spells it, or `STRANGER`, or None for no answer."""
    if placeholder(word) is not None:
        return STRANGER if is_stranger(word) else None
    return match(word, known, variants=False) or word


def _talkers(clips: Sequence[Clip], method: Method, executor: Executor, notes: list[str]) -> list[Talker]:
    """Each channel that has speech, of at most `MOST_TALKERS`. A sample stays much the same as more clips come."""
    sample = sorted(dict.fromkeys(clips), key=lambda clip: cache.digest(clip.path.name, clip.start))[:MOST_TALKERS]
    indexes, talkers = index_clips(sample, method, executor), []
    for index in indexes:
        is_typical = index.clip.path.parent.name != _DOUBTFUL_FOLDER
        channels = sorted({window.channel for window in index.windows})
        for channel in channels:
            clip = replace(index.clip, channel=channel) if index.channels > 1 else index.clip
            windows = tuple(window for window in index.windows if window.channel == channel)
            talkers.append(Talker(replace(index, clip=clip, windows=windows), is_typical=is_typical))
    if len(set(clips)) > MOST_TALKERS or len(talkers) > MOST_TALKERS:
        notes.append(
            f"used a random {MOST_TALKERS} talkers of {counted(len(set(clips)), 'clip')}, since more add little"
        )
    if errors := [index.error for index in indexes if index.error]:
        notes.append(f"left out {counted(len(errors), 'file')} that cannot be read, such as {errors[0]}")
    if silent := sum(not (index.windows or index.error) for index in indexes):
        notes.append(f"left out {counted(silent, 'clip')} with no speech")
    return sorted(talkers, key=lambda talker: talker.key)[:MOST_TALKERS]


def unlabelled_talkers(audio: CorpusSource, method: Method, executor: Executor, notes: list[str]) -> list[Talker]:
    """The talkers of files, folders or lists, each once. What is left out is added to `notes`."""
    found = list_recordings(audio)
    notes += [str(each.error) for each in found if not isinstance(each, Clip)]
    clips = [each.with_absolute_path() for each in found if isinstance(each, Clip)]
    if not (talkers := {talker.key: talker for talker in _talkers(clips, method, executor, notes)}):
        raise CorpusError("; ".join([*notes, "no recording holds speech. Give the calls' files, folder or list"]))
    return [*talkers.values()]


def with_labels(
    heap: Sequence[Talker], labels: Corpus, known: Sequence[str], method: Method, executor: Executor, notes: list[str]
) -> list[Talker]:
    """`heap` with these labels, and with the labelled talkers that it lacks. They are matched by their audio."""
    answered = [clip for clip in (*labels.clips, *labels.unlabelled) if label_of(clip.language, known) is not None]
    talkers, votes = {talker.key: talker for talker in heap}, dict[str, Counter[str | None]]()
    for talker in _talkers(answered, method, executor, notes):
        clip, old = talker.index.clip, talkers.get(talker.key)
        label = label_of(clip.language, known)
        votes.setdefault(talker.key, Counter())[label] += 1
        speaker = clip.speaker or (old and old.index.clip.speaker)
        index = replace(talker.index, clip=replace(clip, speaker=speaker or None))
        talkers[talker.key] = Talker(index, label, is_fair(clip), is_typical=bool(old and old.is_typical))
    if disputed := [key for key, own in votes.items() if len(own) > 1]:
        example = talkers[disputed[0]].index.clip.description
        notes.append(f"ignored the labels of {counted(len(disputed), 'clip')} with two that differ, such as {example}")
        talkers |= {key: replace(talkers[key], label=None, is_fair=False) for key in disputed}
    return sorted(talkers.values(), key=lambda talker: talker.key)
