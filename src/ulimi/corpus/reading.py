"""`read_corpus`: tells a corpus's layout, reads it, and settles its labels. A new layout is recognised here."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from ulimi.audio import parquet, tar
from ulimi.audio.folders import audio_files, is_audio_file
from ulimi.audio.sources import shard_entry
from ulimi.common.errors import AudioError, CorpusError, UsageError
from ulimi.common.languages import tidy
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.labels import LabelMap as LabelMap
from ulimi.corpus.labels import query_near_misses, settle_labels
from ulimi.corpus.layouts import common_voice, lhotse
from ulimi.corpus.layouts.kaldi import read_kaldi
from ulimi.corpus.layouts.lists import read_clip_table, read_manifest
from ulimi.corpus.layouts.records import is_frame, read_parquet, read_records, read_tar
from ulimi.corpus.splits import SplitChoice, in_split, select_split, split_in_name, split_named
from ulimi.corpus.tables.text import list_suffix, read_json_lines
from ulimi.runtime.files import is_address

CorpusSource = str | os.PathLike[str] | Corpus | Iterable[str | os.PathLike[str]] | Iterable[Any]
"""A path or several, a `Corpus`, a data frame, a Hugging Face dataset, or an iterable of records."""

ROW_FILE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".list",
    ".lst",
    ".json",
    ".jsonl",
    ".gz",
    ".parquet",
    ".scp",
    ".tar",
    ".xlsx",
)
"""Among recordings, a file with one of these is read as rows."""
_MANIFEST_SUFFIXES = (".json", ".jsonl")
_LIST_SUFFIXES = (".tsv", ".csv", *_MANIFEST_SUFFIXES)
_LIST_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl", "metadata.parquet", "manifest.json", "manifest.jsonl")
_THESIS_NAME = re.compile(r"(?P<call>(?P<language>.+)_\d+sec.*?)[LR]?(\.\d+)?", re.IGNORECASE)


def paths_or_corpus(source: CorpusSource, *, every_row: bool = False) -> list[Path] | Corpus:
    """The paths that `source` gives or, if it gives records, their clips. An iterator is used up."""
    if isinstance(source, Corpus):
        return source
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    if isinstance(source, Mapping) or not (is_frame(source) or isinstance(source, Iterable)):
        raise UsageError(
            f"a corpus is a path, a data frame, a dataset or an iterable of records, not {type(source).__name__}. "
            "Of a dataset with several sets, give one"
        )
    if is_frame(source) and getattr(source, "ndim", None) != 1:
        return read_records(source, every_row=every_row)
    items = list(source)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return [Path(item) for item in items]
    return read_records(items, every_row=every_row)


def read_corpus(
    source: CorpusSource, label_map: LabelMap = None, *, split: SplitChoice = "train", known: Sequence[str] = ()
) -> Corpus:
    """Read one corpus or several in any layout, or a data frame, a dataset or an iterable of records.

    `label_map` renames labels: a mapping, a table of from and to, or `old=new`. `split` is the set to read from a
    corpus that is divided into train, dev and test. A `Corpus` is never divided again. A label that nearly spells a
    common language, or one of a model's `known` ones, is refused unless the label map gives it.
    """
    if split not in get_args(SplitChoice):
        raise UsageError(f"split is {split!r}. Choose from {', '.join(get_args(SplitChoice))}")
    given = paths_or_corpus(source)
    if isinstance(given, Corpus):
        whole, chosen = given, given if given is source else select_split(given, split, "the records")
    else:
        parts = {path: _LayoutReader().read(path) for path in given}
        whole = Corpus.join(parts.values())
        chosen = Corpus.join(select_split(part, split, str(path)) for path, part in parts.items())
        chosen.paths = tuple(given)
    if not chosen.clips:
        raise CorpusError("; ".join(["the corpus is empty. Give a folder or a list of recordings", *chosen.notes]))

    settled = settle_labels(chosen, whole.languages, label_map)
    query_near_misses(settled, known)
    clips: dict[object, Clip] = {}
    for clip in filter(lambda clip: clip.language, settled.clips):
        clips.setdefault((clip.extent, clip.language, clip.speaker), clip.with_absolute_path())
    if repeats := sum(bool(clip.language) for clip in settled.clips) - len(clips):
        settled.notes.append(f"left out {counted(repeats, 'repeated row')}")
    return replace(settled, clips=[*clips.values()], unlabelled=[*map(Clip.with_absolute_path, settled.unlabelled)])


def is_list(name: str | os.PathLike[str]) -> bool:
    """Whether a path among recordings is a list of others: a file of rows, or a folder with lists and no audio."""
    if is_address(name) or tar.is_shard(name):
        return False
    path = Path(name)
    try:
        if path.is_dir():
            if (path / "wav.scp").exists():
                return True
            has_audio = next(audio_files(str(path)), None) is not None
            return not has_audio and any(each.suffix.lower() in ROW_FILE_SUFFIXES for each in path.rglob("[!.]*"))
        if parquet.is_shard(path):
            with parquet.open_shard(path) as file:
                return parquet.audio_column(file.schema_arrow) is None
    except (AudioError, OSError):  # it gets its error as a folder or a shard
        return False
    return path.suffix.lower() in ROW_FILE_SUFFIXES


def read_every_row(path: Path, *, labels_from_folders: bool) -> Corpus:
    """A clip for every row or file, in order, with its label as it is written or else an empty one.

    `path` may also be one recording, or a bare list of paths. Unless `labels_from_folders`, a folder with no list
    gives all its recordings, with no labels.
    """
    if is_audio_file(path) or shard_entry(path):
        return Corpus([Clip(path, "")])
    return _LayoutReader(every_row=True, labels_from_folders=labels_from_folders).read(path)


@dataclass(frozen=True)
class _LayoutReader:
    every_row: bool = False
    labels_from_folders: bool = True

    def read(self, path: Path) -> Corpus:
        if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it raises for no path
            raise CorpusError(
                f"{path} does not exist. Give a folder of languages, a table, a Kaldi directory or a manifest"
            )
        corpus = self._read_folder(path) if path.is_dir() else self._read_file(path)
        if not corpus.clips and corpus.notes and path.is_file():
            raise CorpusError(f"{path} has no row that can be used. {'; '.join(corpus.notes)}")
        if not corpus.clips and tar.is_shard(path):
            raise CorpusError(f"{path} is an archive, and no WebDataset shard of labelled audio. Unpack it first")
        if not corpus.clips and not self.labels_from_folders:
            raise CorpusError(f"{path} has no audio. Check the path")
        if not corpus.clips:
            raise CorpusError(
                f"{path} has no labelled audio. Put each language's files in a folder of its name and give the folder "
                "above them, or list them in a table with path and language columns"
                + ". If all of it is one language, give --expect LANG"
                * self.every_row
            )
        return corpus

    def _read_file(self, path: Path) -> Corpus:
        if is_audio_file(path):
            raise CorpusError(f"{path} is one recording, not a corpus. Put it in a folder named after its language")
        if path.name == "wav.scp":
            return read_kaldi(path.parent, every_row=self.every_row)
        if parquet.is_shard(path):
            return read_parquet(path, every_row=self.every_row)
        if tar.is_shard(path):
            return read_tar(path, every_row=self.every_row)
        if list_suffix(path) not in _MANIFEST_SUFFIXES:
            return read_clip_table(path, every_row=self.every_row)
        entries = read_json_lines(path)
        read = lhotse.read_lhotse if entries and lhotse.is_lhotse(entries[0][1]) else read_manifest
        return read(path, entries, every_row=self.every_row)

    def _read_folder(self, root: Path) -> Corpus:
        """Read a folder that has its own lists, or a folder in it for each locale, set or language."""
        if corpus := self._read_listed_folder(root):
            return corpus
        subfolders = sorted(folder for folder in root.glob("[!.]*") if folder.is_dir() and folder.name != "__MACOSX")
        if locales := [folder for folder in subfolders if common_voice.is_locale(folder)]:
            return Corpus.join(
                self._read_listed_folder(locale) or Corpus([], [f"{locale} has no validated.tsv"]) for locale in locales
            )
        manifests = [lhotse.manifests_in(folder) for folder in subfolders]  # lhotse's folder for each language
        has_audio = next(audio_files(str(root)), None) is not None
        if any(manifests) and (all(manifests) or not has_audio):
            return self._read_parts(root, [manifest for own in manifests for manifest in own])
        for suffix in () if has_audio else (parquet.SUFFIX, tar.SUFFIX):
            if shards := sorted(root.rglob(f"[!.]*{suffix}")):
                return self._read_parts(root, shards)
        splits = {folder: split for folder in subfolders if (split := split_named(folder.name))}
        if "train" not in splits.values():
            return self._read_recordings(root)
        corpus = Corpus.join(
            in_split(self._read_listed_folder(folder) or self._read_recordings(folder), split)
            for folder, split in splits.items()
        )
        if others := [folder for folder in subfolders if folder not in splits]:
            corpus.notes.append(f"left out {counted(len(others), 'folder')} beside the sets, such as {others[0]}")
        return corpus

    def _read_listed_folder(self, folder: Path) -> Corpus | None:
        """Read a folder that has a list of its own audio. Any other folder gives None."""
        if (folder / "wav.scp").exists():
            return read_kaldi(folder, every_row=self.every_row)
        if corpus := common_voice.read_locale(folder, every_row=self.every_row):
            return corpus
        for suffix in _LIST_SUFFIXES:  # as `prepare` writes them, or Common Voice without validated.tsv
            splits = {path: split for path in sorted(folder.glob(f"*{suffix}")) if (split := split_named(path.stem))}
            if "train" in splits.values():
                return Corpus.join(in_split(self._read_file(path), split) for path, split in splits.items())
        if manifests := lhotse.manifests_in(folder):
            return self._read_parts(folder, manifests)
        return next((self._read_file(folder / name) for name in _LIST_NAMES if (folder / name).exists()), None)

    def _read_parts(self, root: Path, files: Sequence[Path]) -> Corpus:
        """Read shards or manifests whose names may say their set, as `data/train-00000-of-00004.parquet` does."""
        return Corpus.join(in_split(self._read_file(path), split_in_name(path.relative_to(root))) for path in files)

    def _read_recordings(self, root: Path) -> Corpus:
        if self.labels_from_folders:
            return _read_language_folders(root)
        paths = map(Path, audio_files(str(root)))
        return Corpus([Clip(path, "", _first_folder(path.relative_to(root))) for path in paths])


def _first_folder(relative: Path) -> str | None:
    return tidy(relative.parts[0]) if len(relative.parts) > 1 else None


def _read_language_folders(root: Path) -> Corpus:
    """Read `<language>/[<set>/][<speaker>/]**/<file>`, or files named as in the thesis."""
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
