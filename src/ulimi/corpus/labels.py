"""Label maps, which rename or merge the labels of a corpus."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.common.languages import code_of, fold, identity, match, tidy, unify
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Corpus
from ulimi.corpus.tables.text import read_pairs

GROUP_PREFIX = "group-"
"""`group` calls its groups group-1, group-2 and so on."""
_GROUP_NAME = re.compile(rf"{GROUP_PREFIX}[0-9]+")
_COLUMNS = {
    "from": ["from old old_label from_label old_language old_name original", "label source group"],
    "to": ["to new new_label to_label new_language new_name", "language target name"],
}
_MISSPELLING_SIMILARITY = 0.8


def settle_labels(
    corpus: Corpus, labels: Sequence[str], label_map: Mapping[str, str] | str | os.PathLike[str]
) -> Corpus:
    """`corpus` with its labels renamed, and with one spelling for each language.

    The map is checked against `labels`, which may be those of a larger corpus. Where it names some of the groups
    that `group` made, the other groups are no languages, and their clips get empty labels.
    """
    renames, notes = map_labels([label for label in labels if label], label_map)
    groups = [label for label in renames if _GROUP_NAME.fullmatch(label)]
    unnamed = [label for label in groups if renames[label] == label]
    if unnamed and len(unnamed) < len(groups):
        renames |= dict.fromkeys(unnamed, "")
        notes.append(f"left out {counted(len(unnamed), 'group')} that the label map does not name: {listed(unnamed)}")
    spellings = unify(renames.get(clip.language, "") for clip in corpus.clips)
    notes += [f"the label {old!r} is read as {new!r}" for old, new in spellings.items() if old != new]
    clips = [replace(clip, language=spellings[renames.get(clip.language, "")]) for clip in corpus.clips]
    return Corpus(clips, [*corpus.notes, *notes])


def _as_group(entry: str, labels: Sequence[str]) -> str:
    return GROUP_PREFIX + entry if entry not in labels and GROUP_PREFIX + entry in labels else entry


def name_groups(
    groups: Sequence[str], label_map: Mapping[str, str] | str | os.PathLike[str]
) -> tuple[dict[str, str], list[str]]:
    """The language of each group that the map names, and notes on the map."""
    renames, notes = map_labels(groups, label_map)
    return {group: label for group, label in renames.items() if label != group}, notes


def map_labels(
    labels: Sequence[str], label_map: Mapping[str, str] | str | os.PathLike[str]
) -> tuple[dict[str, str], list[str]]:
    """Each label's new name, and notes on the entries of the map that were not needed."""
    if isinstance(label_map, str | os.PathLike):
        name, entries = f"the label map {label_map}", read_pairs(Path(label_map), _COLUMNS, optional=_GROUP_NAME)
    else:
        name, entries = "the label map", dict(label_map)
    # A bare number may stand for a group, and a group may be left without a name.
    entries = {_as_group(str(old), labels): new for old, new in entries.items()}
    if unnamed := [old for old, new in entries.items() if _GROUP_NAME.fullmatch(old) and not tidy(new)]:
        if len(unnamed) == len(entries):
            raise CorpusError(f"{name} names no group. Write a language after each group that you want")
        entries = {old: new for old, new in entries.items() if old not in unnamed}
    if blank := [old for old, new in entries.items() if not tidy(new)]:
        raise CorpusError(f"{name} gives {blank[0]!r} an empty label. Fill it in or delete the entry")
    matches = {label: match(label, [*entries], variants=False) for label in labels}
    renames = {label: tidy(label if old is None else entries[old]) for label, old in matches.items()}
    unmatched = [old for old in entries if old not in matches.values()]
    if not unmatched:
        return renames, []

    # One map may serve several corpora, so a spare entry is an error only where it looks like a mistake.
    new_labels = {identity(new) for new in entries.values()}
    untouched = [label for label, old in matches.items() if old is None and identity(label) not in new_labels]
    spellings = {fold(label): label for label in untouched}
    for old in unmatched:
        close = difflib.get_close_matches(fold(old), spellings, n=1, cutoff=_MISSPELLING_SIMILARITY)
        if close and not code_of(old):
            raise CorpusError(
                f"{name} has {old!r}, which matches no label. Did you mean {spellings[close[0]]!r}? Correct the "
                "entry or delete it"
            )
    quoted = listed([repr(old) for old in unmatched])
    if len(untouched) == len(labels):
        raise CorpusError(f"{name} matches no label: it has {quoted}. Use those of the corpus: {listed(labels, 30)}")
    return renames, [f"{name} has {quoted}, which the corpus does not use"]
