"""`group`: unlabelled recordings, sorted by language."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from ulimi.common.codes import Codes, check_codes, written_as
from ulimi.common.effort import Effort
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.wording import counted
from ulimi.corpus.labels import GROUP_PREFIX, name_groups
from ulimi.corpus.reading import CorpusSource, LabelMap
from ulimi.curation.analysis import SAMPLED_PARTS, Analysis, ModelSource, Speech, open_model
from ulimi.curation.clustering import MAX_CLUSTERS, UNASSIGNED, cluster
from ulimi.curation.group_page import write_group_page
from ulimi.curation.grouping import Group, GroupedClip, Grouping
from ulimi.curation.recordings import analyse_recordings, input_files, list_recordings, part_columns
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.files import PAGE_SUFFIXES, TABLE_SUFFIXES, check_output, write_table
from ulimi.runtime.folders import staged_file

_NEAREST_LANGUAGES = _TYPICAL_CLIPS = 3
_LEAST_NEAR_SHARE = 0.01


def _nearest(speech: Sequence[Speech], languages: Sequence[str]) -> dict[str, float]:
    shares = np.mean([each.overall_probabilities for each in speech], axis=0)
    best, *others = np.argsort(-shares, kind="stable")[:_NEAREST_LANGUAGES]
    nearest: dict[str, float] = {}
    for index in [best, *(each for each in others if shares[each] >= _LEAST_NEAR_SHARE)]:
        nearest[languages[index]] = round(nearest.get(languages[index], 0) + float(shares[index]), 3)
    return nearest


def _sort(analyses: Sequence[Analysis], count: int | None, languages: Sequence[str]) -> Grouping:
    spoken = {position: each.speech for position, each in enumerate(analyses) if each.speech}
    if count is not None and count > len(spoken):
        raise CorpusError(f"{counted(len(spoken), 'recording')} with speech cannot make {count} groups. Ask for fewer")
    rows = [GroupedClip(each.clip, "error" if each.error else "no_speech", message=each.error) for each in analyses]
    if not spoken:
        return Grouping(rows, [], [])
    with one_blas_thread():
        clusters = cluster(np.stack([each.vector for each in spoken.values()]), count)
    members: list[list[int]] = [[] for _ in range(clusters.count)]
    for position, number, similarity in zip(spoken, clusters.numbers, clusters.similarities.tolist(), strict=True):
        row = replace(
            rows[position], similarity=round(similarity, 3), speech_seconds=round(spoken[position].seconds, 2)
        )
        if number == UNASSIGNED:
            rows[position] = replace(row, status="uncertain")
        else:
            rows[position] = replace(row, status="ok", group=f"{GROUP_PREFIX}{number + 1}")
            members[number].append(position)
    groups = []
    for own in members:
        speech, typical = [spoken[each] for each in own], sorted(own, key=lambda each: -(rows[each].similarity or 0))
        total = round(sum(each.seconds for each in speech), 2)
        clips = [rows[each].clip for each in typical[:_TYPICAL_CLIPS]]
        groups.append(Group(str(rows[own[0]].group), len(own), total, _nearest(speech, languages), clips))
    return Grouping(rows, groups, [])


def _named(grouping: Grouping, label_map: LabelMap) -> Grouping:
    if not label_map:
        return grouping
    languages, notes = name_groups([each.name for each in grouping.groups], label_map)
    rows = [replace(row, clip=replace(row.clip, language=languages.get(row.group or "", ""))) for row in grouping.rows]
    return Grouping(rows, [replace(each, language=languages.get(each.name)) for each in grouping.groups], notes)


def _write(path: Path, grouping: Grouping) -> None:
    parts = part_columns(row.clip for row in grouping.rows)
    is_named = any(each.language for each in grouping.groups)
    nearest = {each.name: next(iter(each.nearest)) for each in grouping.groups}
    columns = ["path", "group", *["language"] * is_named, *parts]
    columns += ["status", "similarity", "nearest", "speech_seconds", "message"]
    table: list[Sequence[object]] = [columns]
    for row in grouping.rows:
        cells = vars(row.clip) | vars(row) | {"path": str(row.clip.path), "nearest": nearest.get(row.group or "")}
        table.append([cells[name] for name in columns])
    write_table(path, table)


def group(
    audio: CorpusSource,
    output: str | os.PathLike[str] | None = None,
    *,
    groups: int | None = None,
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

    `output` is a CSV or TSV file, and `report` a page with a map of the clips. The page links to the typical clips or,
    with `embed_audio`, holds them. `label_map` names groups, as in {"group-1": "Kikongo"}. The same recordings, model
    and options always give the same groups.
    """
    check_codes(codes)
    if groups is not None and not 1 <= groups <= MAX_CLUSTERS:
        raise UsageError(f"groups is {groups}. Give a number from 1 to {MAX_CLUSTERS}")
    if embed_audio and report is None:
        raise UsageError("--embed-audio goes with --report. Add it")
    found = list_recordings(audio)
    for path, suffixes in ((output, TABLE_SUFFIXES), (report, PAGE_SUFFIXES)):
        if path is not None:
            check_output(Path(path), force=force, inputs=[*input_files(found), label_map], suffixes=suffixes)
    loaded = open_model(model)
    analyses = analyse_recordings(loaded, found, effort, jobs, SAMPLED_PARTS)
    grouping = _named(_sort(analyses, groups, [written_as(label, codes) for label in loaded.languages]), label_map)
    with ExitStack() as staging:  # the table replaces an earlier one only once the page is written too
        if output is not None:
            _write(staging.enter_context(staged_file(Path(output))), grouping)
        if report is not None:
            vectors = [each.speech.vector if each.speech else None for each in analyses]
            write_group_page(Path(report), grouping, vectors, loaded.recipe.speech, embed_audio=embed_audio)
    return grouping
