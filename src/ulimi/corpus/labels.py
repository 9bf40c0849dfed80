"""Settling the labels of a corpus: label maps, spellings, placeholders and slips of the keyboard."""

import difflib
import os
import re
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ulimi.common.errors import CorpusError
from ulimi.common.languages import code_of, fold, identity, match, near_miss, placeholder, tidy, unify
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.tables.text import find_column, read_pairs

LabelMap = Mapping[str, str] | str | os.PathLike[str] | None
"""New labels by old ones: a mapping, a table with from and to columns, or text such as `old=new,other=new`."""

GROUP_PREFIX = "group-"
"""`group` calls its groups group-1, group-2 and so on."""
_GROUP_NAME = re.compile(rf"{GROUP_PREFIX}[0-9]+")
_COLUMNS = {
    "from": ["from old old_label from_label old_language old_name original", "label source group"],
    "to": ["to new new_label to_label new_language new_name", "language target name"],
}
_MISSPELLING_SIMILARITY = 0.8
_STRANGER_WORDS = ("other", "others", "nospeech")


def settle_labels(corpus: Corpus, labels: Sequence[str], label_map: LabelMap) -> Corpus:
    """`corpus` with its labels renamed, and with one spelling for each language.

    The map is checked against `labels`, which may be those of a larger corpus. Every clip keeps its place, and one
    that has no language gets an empty label: its label is a placeholder, or is a group that the map passes over.
    """
    mapped, notes = _map_labels([label for label in labels if label], label_map)
    renames = {label: mapped.get(label, tidy(label)) for label in labels}
    groups = [label for label in renames if _GROUP_NAME.fullmatch(label)]
    unnamed = [label for label in groups if renames[label] == label]
    if unnamed and len(unnamed) < len(groups):
        renames |= dict.fromkeys(unnamed, "")
        notes.append(f"left out {counted(len(unnamed), 'group')} that the label map does not name: {listed(unnamed)}")

    words = {label: word for label, renamed in renames.items() if (word := placeholder(renamed))}
    unlabelled = [replace(clip, language=words[clip.language]) for clip in corpus.clips if clip.language in words]
    renames |= dict.fromkeys(words, "")
    if unlabelled and not any(renames[clip.language] for clip in corpus.clips):
        found = _label_counts(unlabelled)
        raise CorpusError(f"no label of the corpus names a language: it has {found}. Give each clip its language")
    notes += unlabelled_notes(unlabelled)

    spellings = unify(renames[clip.language] for clip in corpus.clips)
    notes += [f"the label {old!r} is read as {new!r}" for old, new in spellings.items() if old != new]
    return Corpus(
        [replace(clip, language=spellings[renames[clip.language]]) for clip in corpus.clips],
        [*corpus.notes, *notes],
        [*corpus.unlabelled, *unlabelled],
        corpus.confirmed | {spellings[new] for new in mapped.values() if new in spellings},
        corpus.renamed | mapped,
        corpus.paths,
    )


def _label_counts(clips: Sequence[Clip]) -> str:
    return listed([f"{word!r} ({count})" for word, count in Counter(clip.language for clip in clips).items()])


def unlabelled_notes(clips: Sequence[Clip]) -> list[str]:
    """A note that these clips are left out, if there are any."""
    note = f"left out {counted(len(clips), 'clip')} whose label names no language"
    return [f"{note}: {_label_counts(clips)}"] if clips else []


def is_stranger(label: str) -> bool:
    """Whether a listener's answer says that a clip is in none of the languages, as `other` and `no_speech` do."""
    return (placeholder(label) or "").replace(" ", "").replace("-", "") in _STRANGER_WORDS


def is_fair(clip: Clip) -> bool:
    """Whether a clip was labelled without regard to a model's doubt, so that it may measure one.

    `label` says how it chose each row. Agents correct only what is wrong, so the server's table has no fair rows.
    """
    if clip.origin is None:
        return True
    header = clip.origin.listing.header
    if chosen := find_column(header, ["chosen"]):
        return fold(clip.origin.cells[chosen[0]]) == "random"
    return not find_column(header, ["kept"])


def query_near_misses(corpus: Corpus, known: Sequence[str]) -> None:
    """Refuse labels that look like slips for a language: a common one, one of `known`, or another of the corpus."""
    names = [*known, *filter(code_of, corpus.languages)]
    unconfirmed = [label for label in corpus.languages if label not in corpus.confirmed]
    if slips := {label: meant for label in unconfirmed if (meant := near_miss(label, names))}:
        corrections = shlex.quote(",".join(f"{label}={meant}" for label, meant in slips.items()))
        confirmations = shlex.quote(",".join(f"{label}={label}" for label in slips))
        raise CorpusError(
            f"no language is called {listed([repr(label) for label in slips])}. Did you mean "
            f"{listed([repr(meant) for meant in slips.values()])}? Correct the label, or add --label-map "
            f"{corrections}. If it is a language of its own, add --label-map {confirmations}"
        )


def name_groups(groups: Sequence[str], label_map: LabelMap) -> tuple[dict[str, str], list[str]]:
    """The language of each group that the map names, and notes on the map."""
    mapped, notes = _map_labels(groups, label_map)
    return {group: label for group, label in mapped.items() if label != group and not placeholder(label)}, notes


def _as_group(entry: str, labels: Sequence[str]) -> str:
    return GROUP_PREFIX + entry if entry not in labels and GROUP_PREFIX + entry in labels else entry


def _read_label_map(label_map: LabelMap) -> tuple[str, dict[str, str]]:
    """What to call the map in messages, and its entries."""
    if not isinstance(label_map, str | os.PathLike):
        return "the label map", dict(label_map or {})
    pairs = [entry.split("=") for entry in os.fspath(label_map).split(",")]
    if all(len(pair) == 2 for pair in pairs) and not os.path.lexists(label_map):
        return f"the label map {label_map}", {old.strip(): new for old, new in pairs}
    return f"the label map {label_map}", read_pairs(Path(label_map), _COLUMNS, optional=_GROUP_NAME)


def _map_labels(labels: Sequence[str], label_map: LabelMap) -> tuple[dict[str, str], list[str]]:
    """The new name of each label that the map has, and notes on the entries of the map that were not needed."""
    name, entries = _read_label_map(label_map)
    # A bare number may stand for a group, and a group may be left without a name.
    entries = {_as_group(str(old), labels): new for old, new in entries.items()}
    if unnamed := [old for old, new in entries.items() if _GROUP_NAME.fullmatch(old) and not tidy(new)]:
        if len(unnamed) == len(entries):
            raise CorpusError(f"{name} names no group. Write a language after each group that you want")
        entries = {old: new for old, new in entries.items() if old not in unnamed}
    if blank := [old for old, new in entries.items() if not tidy(new)]:
        raise CorpusError(f"{name} gives {blank[0]!r} an empty label. Fill it in or delete the entry")
    matches = {label: match(label, [*entries], variants=False) for label in labels}
    renames = {label: tidy(entries[old]) for label, old in matches.items() if old is not None}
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
