"""`check`: is each clip of a corpus in the language that it claims?"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ulimi.common.codes import Codes, check_codes, written_as
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.languages import near_miss, tidy
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.labels import settle_labels
from ulimi.corpus.layouts.subsets import check_subset_target, write_subset
from ulimi.corpus.reading import CorpusSource, LabelMap, paths_or_corpus, read_every_row
from ulimi.curation.analysis import Analysis, ModelSource, open_model
from ulimi.curation.cascade import check_in_stages
from ulimi.curation.checked_list import checked_list
from ulimi.curation.labels import LabelCheck, label_notes
from ulimi.curation.recordings import input_files
from ulimi.model.model import Model
from ulimi.runtime.files import TABLE_SUFFIXES, check_output, protect_inputs, write_table
from ulimi.runtime.folders import staged_file

ClipVerdict = Literal["match", "mismatch", "unsure", "no_speech", "error"]

_FEWEST_CLIPS_OF_A_SPEAKER = 3
_WRONG_SPEAKER_SHARE = 0.75  # of a speaker's clips with speech


@dataclass(frozen=True)
class CheckedClip:
    """The verdict on one row of a corpus or, where its channels hold different talkers, on one of them."""

    clip: Clip
    """Its `language` is the label that was checked, and its `channel` is set for one talker of several."""
    verdict: ClipVerdict
    score: float | None = None
    """The natural log of the odds that the label is right. The lowest are the likeliest to be wrong."""
    heard: str | None = None
    """The label for a match. Otherwise the model's best language, or None if that is not likely either."""
    speech_seconds: float = 0.0
    message: str | None = None
    """What is wrong with a file, or with the clip's speaker."""
    position: int = 0
    """The place of its row in the corpus, from 0. The talkers of one call share it."""


@dataclass(frozen=True)
class WrongSpeaker:
    """A speaker nearly all of whose clips are mismatches."""

    language: str
    speaker: str
    mismatches: int
    clips: int
    heard: str | None
    """The language that the mismatches were most often heard as."""

    def __str__(self) -> str:
        counts = f"{self.mismatches} of {counted(self.clips, 'clip')}"
        heard = f", mostly heard as {self.heard}" if self.heard else ""
        return f"the speaker {self.speaker} of {self.language} is wrong throughout: {counts}{heard}"


@dataclass(frozen=True)
class CheckedCorpus:
    """The verdicts of `check` on a corpus."""

    rows: list[CheckedClip]
    """A verdict for each talker of each row, record or file, in the corpus's order."""
    wrong_speakers: list[WrongSpeaker]
    notes: list[str]

    @property
    def summary(self) -> dict[str, Counter[ClipVerdict]]:
        """For each label, how many clips have each verdict."""
        counts: dict[str, Counter[ClipVerdict]] = defaultdict(Counter)
        for row in self.rows:
            counts[row.clip.language][row.verdict] += 1
        return dict(sorted(counts.items()))

    @property
    def matching(self) -> Corpus:
        """The clips whose verdict is match, as a corpus for `train` or `add`."""
        return Corpus([row.clip for row in self.rows if row.verdict == "match"])


def _read(given: Sequence[Path] | Corpus, expect: str | None) -> Corpus:
    """Read every row, with its label as it is written, or else the expected one."""
    if not isinstance(given, Corpus):
        given = Corpus.join(read_every_row(path, labels_from_folders=expect is None) for path in given)
    if expect is not None:
        given = Corpus([replace(clip, language=tidy(expect)) for clip in given.clips], given.notes)
    if not any(clip.language for clip in given.clips):
        raise CorpusError("the corpus has no labels to check. Add a language column, or give --expect LANG")
    return given


def _check_expected(expect: str | None, model: Model) -> None:
    """Refuse a misspelt language, which would otherwise pass for one that the model lacks."""
    if expect is None:
        return
    if not tidy(expect) or "," in expect:
        raise UsageError(f"the expected language is {expect!r:.60}. Give one code or name")
    if meant := near_miss(expect, model.languages):
        raise UsageError(f"{expect!r:.60} is no known language. Did you mean {meant!r}? If not, give its ISO code")


def _row(analysis: Analysis, found: LabelCheck | None, codes: Codes | None) -> CheckedClip:
    clip, position = analysis.clip, analysis.position
    if not (analysis.speech and found):
        verdict: ClipVerdict = "error" if analysis.error else "no_speech"
        return CheckedClip(clip, verdict, message=analysis.message, position=position)
    heard = written_as(found.heard, codes) if found.heard else None
    score = round(found.score, 2) if clip.language else None
    message = analysis.message if clip.language else "it has no label"
    return CheckedClip(clip, found.verdict, score, heard, round(analysis.speech.seconds, 2), message, position)


def _wrong_speakers(rows: Sequence[CheckedClip]) -> dict[tuple[str, str], WrongSpeaker]:
    """Find the speakers whose clips are nearly all mismatches. The keys are those of `Clip.group`."""
    by_speaker: dict[tuple[str, str], list[CheckedClip]] = defaultdict(list)
    for row in rows:
        if row.clip.speaker and row.score is not None:
            by_speaker[row.clip.group].append(row)
    wrong = {}
    for group, own in by_speaker.items():
        heard = Counter(row.heard for row in own if row.verdict == "mismatch")
        if len(own) >= _FEWEST_CLIPS_OF_A_SPEAKER and heard.total() >= _WRONG_SPEAKER_SHARE * len(own):
            clip, [(commonest, _)] = own[0].clip, heard.most_common(1)
            wrong[group] = WrongSpeaker(clip.language, str(clip.speaker), heard.total(), len(own), commonest)
    return wrong


def _judge(
    analyses: Sequence[Analysis], found: Sequence[LabelCheck], languages: Sequence[str], codes: Codes | None
) -> CheckedCorpus:
    remaining = iter(found)
    rows = [_row(each, next(remaining) if each.speech else None, codes) for each in analyses]
    wrong = _wrong_speakers(rows)
    rows = [
        replace(row, message=row.message or str(wrong[row.clip.group])) if row.clip.group in wrong else row
        for row in rows
    ]
    return CheckedCorpus(rows, list(wrong.values()), label_notes(found, languages))


def _table(path: Path, written: Sequence[Clip], rows: Sequence[CheckedClip]) -> list[Sequence[object]]:
    """Return the rows of the output. `written` has the corpus's clips, with their labels as they were written."""
    clips = [written[row.position] for row in rows]
    channels = [row.clip.channel if clip.channel is None else None for clip, row in zip(clips, rows, strict=True)]
    additions = [
        {
            "verdict": row.verdict,
            "score": row.score,
            "expected": clip.language,
            "heard": row.heard,
            "remark": row.message,
        }
        for clip, row in zip(clips, rows, strict=True)
    ]
    return checked_list(path, clips, channels, additions)


def _keep(source: Path, clips: Sequence[Clip], rows: Sequence[CheckedClip], target: Path, *, force: bool) -> list[str]:
    """Write the clips all of whose talkers match, since a row is kept whole. Return notes on what was kept."""
    matching = {row.position for row in rows if row.verdict == "match"}
    doubted = {row.position for row in rows if row.verdict != "match"}
    kept = [clips[position] for position in sorted(matching - doubted)]
    write_subset(source, clips, kept, target, force=force)
    notes = [f"kept {counted(len(kept), 'clip')} in {target}"]
    if divided := matching & doubted:
        notes.append(
            f"left out {counted(len(divided), 'call')} in which only some talkers match. "
            "The table from --output is a corpus with a row for each talker"
        )
    return notes


def check(
    corpus: CorpusSource,
    output: str | os.PathLike[str] | None = None,
    *,
    expect: str | None = None,
    keep: str | os.PathLike[str] | None = None,
    model: ModelSource = None,
    effort: Effort | None = None,
    codes: Codes | None = None,
    label_map: LabelMap = None,
    force: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> CheckedCorpus:
    """Give every clip of a corpus a verdict on its label, or on `expect`, which needs no labels.

    `output` is a CSV or TSV file for the corpus's rows with their verdicts. `keep` is where to write the matching
    clips, in the corpus's own layout: a list for a list, and a folder for a folder.
    """
    check_codes(codes)
    given = paths_or_corpus(corpus, every_row=True)
    written = _read(given, expect)
    inputs = [*input_files(written.clips), label_map]
    if output is not None:
        check_output(Path(output), force=force, inputs=inputs, suffixes=TABLE_SUFFIXES)
    if keep is not None:
        if isinstance(given, Corpus) or len(given) > 1:
            raise UsageError("--keep needs one corpus on the disk. Check each by itself; in Python, use `matching`")
        if output is not None and Path(output).resolve().is_relative_to(Path(keep).resolve()):
            raise UsageError(f"--keep {keep} would replace --output. Give each a name of its own")
        if any(clip.origin and clip.origin.listing.layout == "tar" for clip in written.clips):
            raise UsageError("--keep writes no tar shards. Give --output: that table is a corpus of the matching clips")
        protect_inputs([Path(keep)], [*given, *inputs])
        check_subset_target(given[0], Path(keep), force=force)
    loaded = open_model(model)
    _check_expected(expect, loaded)
    settled = settle_labels(written, written.languages, label_map)

    analyses, found = check_in_stages(loaded, settled.clips, effort, jobs, scheduler)
    checked = _judge(analyses, found, loaded.languages, codes)
    notes = [*settled.notes, *checked.notes]
    with ExitStack() as staging:  # the table replaces an earlier one only once the kept clips are written too
        if output is not None:
            table = _table(Path(output), written.clips, checked.rows)
            write_table(staging.enter_context(staged_file(Path(output))), table)
        if keep is not None and not isinstance(given, Corpus):
            notes += _keep(given[0], settled.clips, checked.rows, Path(keep), force=force)
    return replace(checked, notes=notes)
