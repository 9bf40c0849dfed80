"""`group`: unlabelled recordings, sorted by language."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ulimi.common.arrays import Floats
from ulimi.common.codes import Codes, check_codes, written_as
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.wording import counted, listed
from ulimi.corpus.labels import GROUP_PREFIX, name_groups
from ulimi.corpus.reading import CorpusSource, LabelMap
from ulimi.curation.analysis import Analysis, ModelSource, Speech, analyse, open_model
from ulimi.curation.clustering import LEAST_LANGUAGE_SHARE, MAX_CLUSTERS, UNASSIGNED, Clusters, cluster
from ulimi.curation.group_page import write_group_page
from ulimi.curation.grouping import Group, GroupedClip, Grouping
from ulimi.curation.recordings import input_files, list_recordings, part_columns
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.files import PAGE_SUFFIXES, TABLE_SUFFIXES, check_output, write_table
from ulimi.runtime.folders import staged_file

_NEAREST_LANGUAGES = _TYPICAL_CLIPS = 3
_LEAST_NEAR_SHARE = 0.01


def _cluster(speech: Sequence[Speech], count: int | None) -> Clusters:
    """Cluster the speech. A recording that is repeated counts once, or its copies would make a group of their own."""
    vectors = np.stack([each.vector for each in speech])
    _, distinct, inverse = np.unique(vectors, axis=0, return_index=True, return_inverse=True)
    probabilities = np.stack([speech[each].probabilities for each in distinct])
    with one_blas_thread():
        clusters = cluster(vectors[distinct], count, probabilities)
    return Clusters(clusters.numbers[inverse.ravel()], clusters.similarities[inverse.ravel()], clusters.relatives)


def _shares(probabilities: Sequence[Floats], codes: Sequence[str]) -> dict[str, float]:
    """Return each language's mean probability, the likeliest first. Candidates that share a code are added up."""
    shares = dict.fromkeys(codes, 0.0)
    for code, share in zip(codes, np.mean(probabilities, axis=0).tolist(), strict=True):
        shares[code] += share
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def _describe(members: Sequence[tuple[GroupedClip, Speech]], codes: Sequence[str]) -> Group:
    shares = _shares([speech.probabilities for _, speech in members], codes)
    best, *others = list(shares)[:_NEAREST_LANGUAGES]
    nearest = [best, *(code for code in others if shares[code] >= _LEAST_NEAR_SHARE)]
    # An unfamiliar line lowers every probability, so a rival is measured against the best.
    rivals = [code for code in others if shares[code] >= LEAST_LANGUAGE_SHARE * shares[best]]
    is_known = shares[best] >= LEAST_LANGUAGE_SHARE
    rows = sorted((row for row, _ in members), key=lambda row: -(row.similarity or 0))
    return Group(
        name=str(rows[0].group),
        clips=len(rows),
        speech_seconds=round(sum(speech.seconds for _, speech in members), 2),
        nearest={code: round(shares[code], 3) for code in nearest},
        typical=list(dict.fromkeys(row.clip for row in rows))[:_TYPICAL_CLIPS],
        may_hold=[best, *rivals] if rivals and is_known else [],
    )


def _mixture_notes(groups: Sequence[Group], relatives: Sequence[Sequence[int]]) -> list[str]:
    """Say which groups may not be all in one language."""
    notes = []
    for parts in relatives:
        names = " and ".join(f"{groups[number].name} ({next(iter(groups[number].nearest))})" for number in parts)
        notes.append(f"{names} sound so alike that each may hold some clips of another")
    for each in groups:
        if each.may_hold:
            notes.append(f"{each.name} may hold {listed(each.may_hold)}. Listen to more of it before you name it")
    return notes


def _missing_notes(grouping: Grouping, expected: Iterable[str]) -> list[str]:
    """Name the expected languages that have no group, since they may lie unnoticed in a relative's."""
    found = {next(iter(each.nearest)) for each in grouping.groups}
    missing = [code for code in dict.fromkeys(expected) if code not in found]
    return [f"no group is mainly {listed(missing)}. Such clips may lie in a relative's group"] if missing else []


def _sort(analyses: Sequence[Analysis], count: int | None, codes: Sequence[str]) -> Grouping:
    rows = [GroupedClip(each.clip, each.status, message=each.message, position=each.position) for each in analyses]
    spoken = {at: each.speech for at, each in enumerate(analyses) if each.speech}
    if count is not None and count > len(spoken):
        raise CorpusError(f"{counted(len(spoken), 'recording')} with speech cannot make {count} groups. Ask for fewer")
    if not spoken:
        return Grouping(rows, [], [])
    clusters = _cluster(list(spoken.values()), count)
    members: list[list[tuple[GroupedClip, Speech]]] = [[] for _ in range(clusters.count)]
    for at, number, similarity in zip(spoken, clusters.numbers, clusters.similarities.tolist(), strict=True):
        row = replace(rows[at], similarity=round(similarity, 3), speech_seconds=round(spoken[at].seconds, 2))
        if number == UNASSIGNED:
            rows[at] = replace(row, status="uncertain")
        else:
            rows[at] = replace(row, status="ok", group=f"{GROUP_PREFIX}{number + 1}")
            members[number].append((rows[at], spoken[at]))
    groups = [_describe(own, codes) for own in members]
    return Grouping(rows, groups, _mixture_notes(groups, clusters.relatives))


def _named(grouping: Grouping, label_map: LabelMap) -> Grouping:
    if not label_map:
        return grouping
    languages, notes = name_groups([each.name for each in grouping.groups], label_map)
    rows = [replace(row, clip=replace(row.clip, language=languages.get(row.group or "", ""))) for row in grouping.rows]
    groups = [replace(each, language=languages.get(each.name)) for each in grouping.groups]
    return Grouping(rows, groups, [*grouping.notes, *notes])


def _write(path: Path, grouping: Grouping) -> None:
    parts = part_columns(row.clip for row in grouping.rows)
    is_named = any(each.language for each in grouping.groups)
    nearest = {each.name: next(iter(each.nearest)) for each in grouping.groups}
    mixtures = {each.name: f"its group may hold {listed(each.may_hold)}" for each in grouping.groups if each.may_hold}
    columns = ["path", "group", *["language"] * is_named, *parts]
    columns += ["status", "similarity", "nearest", "speech_seconds", "message"]
    table: list[Sequence[object]] = [columns]
    for row in grouping.rows:
        message = "; ".join(filter(None, [row.message, mixtures.get(row.group or "")]))
        cells = vars(row.clip) | vars(row) | {"nearest": nearest.get(row.group or ""), "message": message}
        table.append([cells[name] for name in columns])
    write_table(path, table)


def group(
    audio: CorpusSource,
    output: str | os.PathLike[str] | None = None,
    *,
    groups: int | None = None,
    languages: str | Iterable[str] | None = None,
    label_map: LabelMap = None,
    report: str | os.PathLike[str] | None = None,
    embed_audio: bool = False,
    model: ModelSource = None,
    effort: Effort | None = None,
    codes: Codes | None = None,
    force: bool = False,
    jobs: int | None = None,
) -> Grouping:
    """Sort some files, folders, lists or records by language, into as many groups as it finds or into `groups`.

    `languages` are those of the model's that the recordings may be in. Speech in others is still grouped.
    `output` is a CSV or TSV file, and `report` a page with a map of the clips. The page links to the typical clips or,
    with `embed_audio`, holds them. `label_map` names groups, as in {"group-1": "Kikongo"}. The same recordings, model
    and options always give the same groups.
    """
    if groups is not None and not 1 <= groups <= MAX_CLUSTERS:
        raise UsageError(f"groups is {groups}. Give a number from 1 to {MAX_CLUSTERS}")
    if embed_audio and report is None:
        raise UsageError("--embed-audio goes with --report. Add it")
    found = list_recordings(audio)
    for path, suffixes in ((output, TABLE_SUFFIXES), (report, PAGE_SUFFIXES)):
        if path is not None:
            check_output(Path(path), force=force, inputs=[*input_files(found), label_map], suffixes=suffixes)
    loaded = open_model(model)
    check_codes(codes)
    candidates = loaded.recognizer(languages=languages)
    written = tuple(written_as(label, codes) for label in candidates.labels)
    analyses = analyse(loaded, found, effort, jobs, languages=candidates.labels)
    grouping = _named(_sort(analyses, groups, written), label_map)
    if languages is not None:
        grouping.notes.extend(_missing_notes(grouping, written))
    with ExitStack() as staging:  # the table replaces an earlier one only once the page is written too
        if output is not None:
            _write(staging.enter_context(staged_file(Path(output))), grouping)
        if report is not None:
            vectors = [each.speech.vector if each.speech else None for each in analyses]
            write_group_page(Path(report), grouping, vectors, loaded.recipe.speech, embed_audio=embed_audio)
    return grouping
