"""`read_corpus`: tells a corpus's layout, reads it, and settles its labels. A new layout is recognised here."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ulimi.audio.folders import audio_files, is_audio_file
from ulimi.common.errors import CorpusError, UsageError
from ulimi.common.languages import tidy, unify
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus, Split
from ulimi.corpus.kaldi import read_kaldi
from ulimi.corpus.labels import map_labels
from ulimi.corpus.lists import SPONTANEOUS_PREFIX, read_clip_table, read_manifest
from ulimi.corpus.splits import SplitChoice, select_split, split_named

CorpusSource = str | os.PathLike[str] | Corpus | Iterable[str | os.PathLike[str]]
LabelMap = Mapping[str, str] | str | os.PathLike[str] | None

_MANIFEST_SUFFIXES = (".json", ".jsonl")
_LIST_SUFFIXES = (".tsv", ".csv", *_MANIFEST_SUFFIXES)
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers")
_LIST_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl", "manifest.json", "manifest.jsonl")
_THESIS_NAME = re.compile(r"(?P<call>(?P<language>.+)_\d+sec.*?)[LR]?(\.\d+)?", re.IGNORECASE)


def source_paths(source: CorpusSource) -> list[Path]:
    if isinstance(source, Corpus):
        return []
    return [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]


def read_corpus(source: CorpusSource, label_map: LabelMap = None, *, split: SplitChoice = "train") -> Corpus:
    """Read one corpus or several, in any layout.

    `label_map` renames labels: a mapping, or a table of from and to. `split` is the set to read from a folder or
    list that is divided into train, dev and test. A `Corpus` is never divided again.
    """
    if split not in get_args(SplitChoice):
        raise UsageError(f"split is {split!r}. Choose from {', '.join(get_args(SplitChoice))}")
    if isinstance(source, Corpus):
        whole = chosen = source
    else:
        parts = {path: _read_path(path) for path in source_paths(source)}
        whole = Corpus.join(parts.values())
        chosen = Corpus.join(select_split(part, split, str(path)) for path, part in parts.items())
    if not chosen.clips:
        raise CorpusError("the corpus is empty. Give a folder or a list of recordings")

    renames, map_notes = map_labels(whole.languages, label_map or {})
    spellings = unify(renames[clip.language] for clip in chosen.clips)
    notes = [*chosen.notes, *map_notes]
    notes += [f"the label {old!r} is read as {new!r}" for old, new in spellings.items() if old != new]
    clips: dict[object, Clip] = {}
    for clip in chosen.clips:
        language = spellings[renames[clip.language]]
        path = clip.path.absolute()  # a cluster's workers run in other folders
        clips.setdefault((clip.extent, language, clip.speaker), replace(clip, path=path, language=language))
    if repeats := len(chosen.clips) - len(clips):
        notes.append(f"left out {counted(repeats, 'repeated row')}")
    return Corpus(list(clips.values()), notes)


def _read_path(path: Path) -> Corpus:
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it raises for no path
        raise CorpusError(
            f"{path} does not exist. Give a folder of languages, a table, a Kaldi directory or a manifest"
        )
    corpus = _read_folder(path) if path.is_dir() else _read_file(path)
    if not corpus.clips:
        raise CorpusError(
            f"{path} has no labelled audio. Put each language's files in a folder of its name and give the folder "
            "above them, or list them in a table with path and language columns"
        )
    return corpus


def _read_file(path: Path) -> Corpus:
    suffix = path.suffix.lower()
    if is_audio_file(path):
        raise CorpusError(f"{path} is one recording, not a corpus. Put it in a folder named after its language")
    if suffix in _WORKBOOK_SUFFIXES:
        raise CorpusError(f"{path} is a workbook. Save it as 'CSV UTF-8'")
    if path.name == "wav.scp":
        return read_kaldi(path.parent)
    return read_manifest(path) if suffix in _MANIFEST_SUFFIXES else read_clip_table(path)


def _in_split(corpus: Corpus, split: Split | None) -> Corpus:
    return Corpus([replace(clip, split=split) for clip in corpus.clips], corpus.notes)


def _read_folder(root: Path) -> Corpus:
    """A folder with its own lists, a Common Voice release, a folder for each set, or a folder for each language."""
    if corpus := _read_listed_folder(root):
        return corpus
    subfolders = sorted(folder for folder in root.glob("[!.]*") if folder.is_dir() and folder.name != "__MACOSX")
    if locales := [folder for folder in subfolders if _is_common_voice_locale(folder)]:
        return Corpus.join(
            _read_listed_folder(locale) or Corpus([], [f"{locale} has no validated.tsv"]) for locale in locales
        )
    splits = {folder: split for folder in subfolders if (split := split_named(folder.name))}
    if "train" not in splits.values():
        return _read_language_folders(root)
    corpus = Corpus.join(
        _in_split(_read_listed_folder(folder) or _read_language_folders(folder), split)
        for folder, split in splits.items()
    )
    if others := [folder for folder in subfolders if folder not in splits]:
        corpus.notes.append(f"left out {counted(len(others), 'folder')} beside the sets, such as {others[0]}")
    return corpus


def _is_common_voice_locale(folder: Path) -> bool:
    is_scripted = any(folder.glob("clips")) and any(folder.glob("*.tsv"))
    return is_scripted or any(folder.glob(f"{SPONTANEOUS_PREFIX}*.tsv"))


def _read_listed_folder(folder: Path) -> Corpus | None:
    """A folder that has a list of its own audio; None for any other."""
    if (folder / "wav.scp").exists():
        return read_kaldi(folder)
    if (folder / "clips").is_dir() and (folder / "validated.tsv").exists():
        return read_clip_table(folder / "validated.tsv")
    if spontaneous := sorted(folder.glob(f"{SPONTANEOUS_PREFIX}*.tsv")):
        return Corpus.join(map(read_clip_table, spontaneous))
    for suffix in _LIST_SUFFIXES:  # as `prepare` writes them, or Common Voice without validated.tsv
        splits = {path: split for path in sorted(folder.glob(f"*{suffix}")) if (split := split_named(path.stem))}
        if "train" in splits.values():
            return Corpus.join(_in_split(_read_file(path), split) for path, split in splits.items())
    return next((_read_file(folder / name) for name in _LIST_NAMES if (folder / name).exists()), None)


def _read_language_folders(root: Path) -> Corpus:
    """`<language>/[<set>/][<speaker>/]**/<file>`, or files named as in the thesis."""
    corpus, loose = Corpus([]), []
    # Only beside a training set, since Dev and Val are also names of speakers.
    is_divided = any(split_named(folder.name) == "train" for folder in root.glob("*/[Tt][Rr]*"))
    for path in map(Path, audio_files(str(root))):
        *folders, _ = path.relative_to(root).parts
        named = _THESIS_NAME.fullmatch(path.stem)
        language = tidy(folders.pop(0) if folders else named["language"] if named else "")
        if not language:
            loose.append(path)
            continue
        split = split_named(folders[0]) if folders and is_divided else None
        speaker_folders = folders[1:] if split else folders
        speaker = tidy(speaker_folders[0]) if speaker_folders else None
        corpus.clips.append(Clip(path, language, speaker, call=named["call"] if named else None, split=split))
    if loose:
        corpus.notes.append(f"left out {counted(len(loose), 'audio file')} in no language's folder, such as {loose[0]}")
    return corpus
