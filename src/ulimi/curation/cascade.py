"""Checking labels with the large encoders run only where they can change a verdict.

A clip whose label an early stage finds plainly right goes no further. The other clips are judged partly by how near
they are to each label's clips, and an early stage's vectors would blur that. So a few plain clips of each label go
through every stage as references, and their vectors stand in for the rest.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ulimi.common.arrays import Floats
from ulimi.common.effort import Effort
from ulimi.corpus.clip import Clip
from ulimi.curation.analysis import Analysis, analyse
from ulimi.curation.labels import LabelCheck, check_analysed
from ulimi.model.model import Model

_REFERENCES = 4  # clips of each label; with two, more wrong labels between close relatives are missed


def _choose_references(analyses: Sequence[Analysis]) -> list[int]:
    """Return the places of a few of each label's plain clips. They are spaced out, so as to be of several speakers."""
    plain: dict[str, list[int]] = defaultdict(list)
    for place, each in enumerate(analyses):
        if each.speech and each.speech.stopped_early:
            plain[each.clip.language].append(place)
    return sorted({own[number * len(own) // _REFERENCES] for own in plain.values() for number in range(_REFERENCES)})


def _with_stand_ins(analyses: Sequence[Analysis], references: Mapping[str, Sequence[Floats]]) -> list[Analysis]:
    """Give each clip that stopped early the vector of one of its label's references, in turn."""
    in_turn = {label: itertools.cycle(vectors) for label, vectors in references.items()}
    return [
        replace(each, speech=replace(each.speech, vector=next(in_turn[each.clip.language])))
        if each.speech and each.speech.stopped_early and each.clip.language in in_turn
        else each
        for each in analyses
    ]


def check_in_stages(
    model: Model, clips: Sequence[Clip], effort: Effort | None, jobs: int | None, scheduler: str | None
) -> tuple[list[Analysis], list[LabelCheck]]:
    """Analyse each talker of each clip as far as its label needs, and check the labels of those that have speech."""
    run = functools.partial(analyse, model, effort=effort, jobs=jobs, scheduler=scheduler)
    analyses = run(clips, stop_at_label=True)
    if not (places := _choose_references(analyses)):
        return analyses, check_analysed(analyses, model.languages)
    references: dict[str, list[Floats]] = defaultdict(list)
    for again in run([analyses[place].clip for place in places]):
        if again.speech:
            place = places[again.position]
            analyses[place] = replace(analyses[place], speech=again.speech)
            references[again.clip.language].append(again.speech.vector)
    # A clip is always judged by its own vector, so those that stopped early take their verdicts from the first check.
    as_scored = check_analysed(analyses, model.languages)
    by_references = check_analysed(_with_stand_ins(analyses, references), model.languages)
    stopped = [each.speech.stopped_early for each in analyses if each.speech]
    checks = zip(stopped, as_scored, by_references, strict=True)
    return analyses, [own if stopped_early else other for stopped_early, own, other in checks]
