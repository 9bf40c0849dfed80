"""The one door for corpora: it tells the layout, reads it, and settles the labels."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ulimi.audio.decode import SUFFIXES
from ulimi.audio.folders import audio_files
from ulimi.common.errors import CorpusError
from ulimi.common.languages import match, tidy, unify
from ulimi.common.wording import counted
from ulimi.corpus.clip import Clip, Corpus
from ulimi.corpus.lists import read_kaldi, read_nemo, read_table
from ulimi.corpus.tables import read_pairs

CorpusSource = str | os.PathLike[str] | Corpus | Iterable[str | os.PathLike[str]]
LabelMap = Mapping[str, str] | str | os.PathLike[str] | None

SETS = ("train", "dev", "test")
_THESIS_NAME = re.compile(r"(?P<call>(?P<language>.+)_\d+sec.*?)[LR]?(\.\d+)?", re.IGNORECASE)


def source_paths(source: CorpusSource) -> list[Path]:
    if isinstance(source, Corpus):
        return []
    return [Path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]


def read_corpus(source: CorpusSource, label_map: LabelMap = None) -> Corpus:
    """Read one corpus or several, in any layout. `label_map` renames labels: a mapping, or a table of from and to."""
    corpus = source if isinstance(source, Corpus) else _joined(map(_read_one, source_paths(source)))
    if not corpus.clips:
        raise CorpusError("the corpus is empty. Give a folder or a list of recordings")
    renames = _renames(corpus.languages, label_map)
    spellings = unify(renames[clip.language] for clip in corpus.clips)
    clips: dict[tuple[object, ...], Clip] = {}
    for clip in corpus.clips:
        language = spellings[renames[clip.language]]
        path = clip.path.absolute()  # a cluster's workers run in other folders
        place = os.path.abspath(clip.path), clip.channel, clip.start, clip.end  # noqa: PTH100
        clips.setdefault((*place, language, clip.speaker), replace(clip, path=path, language=language))
    notes = [f"the label {old!r} is read as {new!r}" for old, new in spellings.items() if old != new]
    if repeats := len(corpus.clips) - len(clips):
        notes.append(f"left out {counted(repeats, 'repeated row')}")
    return Corpus(list(clips.values()), [*corpus.notes, *notes])


def _renames(labels: list[str], label_map: LabelMap) -> dict[str, str]:
    if isinstance(label_map, str | os.PathLike):
        label_map = read_pairs(Path(label_map), ("from", "from old label"), ("to", "to new language"))
    pairs = dict(label_map or {})
    return {label: tidy(pairs.get(match(label, [*pairs], variants=False) or "", label)) for label in labels}


def _joined(parts: Iterable[Corpus]) -> Corpus:
    whole = Corpus([])
    for part in parts:
        whole.clips += part.clips
        whole.notes += part.notes
    return whole


def _read_one(path: Path) -> Corpus:
    if not os.path.exists(path):  # noqa: PTH110 - unlike Path.exists, it raises for no path
        raise CorpusError(
            f"{path} does not exist. Give a folder of languages, a table, a Kaldi directory or a manifest"
        )
    if path.is_dir():
        corpus = _read_listed(path) or _read_folders(path)
    elif path.suffix.lower() in SUFFIXES:
        raise CorpusError(f"{path} is one recording, not a corpus. Put it in a folder named after its language")
    elif path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise CorpusError(f"{path} is a workbook. Save it as 'CSV UTF-8'")
    elif path.name == "wav.scp":
        corpus = read_kaldi(path.parent)
    else:
        corpus = read_nemo(path) if path.suffix.lower() in (".json", ".jsonl") else read_table(path)
    if not corpus.clips:
        raise CorpusError(
            f"{path} has no labelled audio. Put each language's files in a folder of its name and give the folder "
            "above them, or list them in a table with path and language columns"
        )
    return corpus


def _read_listed(folder: Path) -> Corpus | None:
    """A folder that has a list of its own audio."""
    if (folder / "wav.scp").exists():
        return read_kaldi(folder)
    if (folder / "clips").is_dir() and (folder / "validated.tsv").exists():
        return read_table(folder / "validated.tsv")
    if (folder / "train.tsv").exists():  # Common Voice without validated.tsv, or what `prepare` wrote
        return _joined(read_table(table) for name in SETS if (table := folder / f"{name}.tsv").exists())
    for name in ("metadata.csv", "metadata.tsv"):
        if (folder / name).exists():
            return read_table(folder / name)
    for name in ("metadata.jsonl", "manifest.json", "manifest.jsonl"):
        if (folder / name).exists():
            return read_nemo(folder / name)
    return None


def _read_folders(root: Path) -> Corpus:
    """`<language>/**/<file>`, files named as in the thesis, or a Common Voice release of several locales."""
    if locales := sorted({clips.parent for clips in root.glob("*/clips") if any(clips.parent.glob("*.tsv"))}):
        return _joined(_read_listed(locale) or Corpus([], [f"{locale} has no validated.tsv"]) for locale in locales)
    corpus, loose = Corpus([]), []
    for path in map(Path, audio_files(str(root))):
        *folders, _ = path.relative_to(root).parts
        named = _THESIS_NAME.fullmatch(path.stem)
        if language := tidy(folders[0] if folders else named["language"] if named else ""):
            speaker = tidy(folders[1]) if len(folders) > 1 else None
            corpus.clips.append(Clip(path, language, speaker, call=named["call"] if named else None))
        else:
            loose.append(path)
    if loose:
        corpus.notes.append(f"left out {counted(len(loose), 'audio file')} in no language's folder, such as {loose[0]}")
    return corpus
