"""Writing some of a corpus's clips as a new corpus, in the layout that they were read from."""

import gzip
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ulimi.audio import parquet
from ulimi.common.errors import AudioError, CorpusError, UsageError
from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts import kaldi, lhotse
from ulimi.corpus.layouts.lists import audio_folders, locate
from ulimi.corpus.origins import Listing, Origin
from ulimi.corpus.tables.text import read_json_lines, read_text
from ulimi.runtime.files import atomic_path, check_output, write_table, write_text
from ulimi.runtime.folders import check_output_folder, output_folder

_Row = tuple[Origin, Path]
"""A row that is kept, and its audio."""
_KALDI_BY_RECORDING = ("wav.scp", "reco2")
_KALDI_BY_UTTERANCE = ("segments", "text", "utt2", "feats.scp", "vad.scp")
_KALDI_BY_SPEAKER = ("spk2", "cmvn.scp")


def _root_folder(source: Path) -> Path | None:
    """The folder that a corpus is, or None where it is one list."""
    return source.parent if source.name == "wav.scp" else source if source.is_dir() else None


def check_subset_target(source: Path, target: Path, *, force: bool) -> None:
    """Before the long work: refuse a `target` that is in the way, or is not named as a corpus like `source` is."""
    if root := _root_folder(source):
        if target.resolve().is_relative_to(root.resolve()):
            raise UsageError(f"{target} is inside the corpus {root}, which must not change. Choose a folder outside it")
        check_output_folder(target, force=force)
        return
    wanted, given = (Path(path.name.lower().removesuffix(".gz")).suffix for path in (source, target))
    if given != wanted or target.is_dir():
        raise UsageError(
            f"the kept clips are listed as in {source}. Name a file that ends with {wanted or 'no suffix'}"
        )
    if "supervisions" in source.name and "supervisions" not in target.name:
        raise UsageError(f"lhotse's recordings are found by the name of their supervisions. Put that word in {target}")
    if target.resolve() == source.resolve():
        raise UsageError(f"{target} is the corpus itself, which must not change. Choose another name")
    check_output(target, force=force)


def write_subset(source: Path, clips: Sequence[Clip], kept: Sequence[Clip], target: Path, *, force: bool) -> None:
    """Write the `kept` ones of the `clips` that were read from `source`.

    A list gives a list, whose paths lead to the same audio. A folder gives a folder, with copies of the lists and of
    the audio that lie inside it.
    """
    rows: dict[Path, list[_Row]] = defaultdict(list)
    for clip in kept:
        if clip.origin:
            rows[clip.origin.listing.path].append((clip.origin, clip.path))
    listings = {clip.origin.listing.path: clip.origin.listing for clip in clips if clip.origin}
    root = _root_folder(source)
    if root is None:
        for path, listing in listings.items():
            _ListWriter(listing, target, lambda audio: audio).write(rows[path], target)
        return

    def inside(path: Path) -> Path | None:
        absolute, top = Path(os.path.abspath(path)), os.path.abspath(root)  # noqa: PTH100 - links are not followed
        return absolute.relative_to(top) if absolute.is_relative_to(top) else None

    def new_place(audio: Path) -> Path:
        return target / relative if (relative := inside(audio)) else audio

    with output_folder(target, force=force) as scratch:
        for audio in {clip.path for clip in kept if not parquet.shard_row(clip.path)}:
            if relative := inside(audio):
                (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(audio, scratch / relative)
        for path, listing in listings.items():
            relative = path.relative_to(root)
            _ListWriter(listing, target / relative, new_place).write(rows[path], scratch / relative)


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    with atomic_path(path) as scratch:
        scratch.write_bytes(gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data)


class _ListWriter:
    """Writes some rows of one list, which will lie at `home`. `new_place` says where an audio file will be then."""

    def __init__(self, listing: Listing, home: Path, new_place: Callable[[Path], Path]) -> None:
        self._listing, self._new_place = listing, new_place
        # Common Voice's paths are relative to a folder beside the list.
        old_folder, new_folder = listing.path.parent, home.parent
        self._folders = [new_folder / each.relative_to(old_folder) for each in audio_folders(listing.path)[0]]
        if listing.layout == "kaldi":
            self._folders = [home]

    def write(self, rows: Sequence[_Row], path: Path) -> None:
        writers = {
            "table": self._table,
            "common_voice": self._table,
            "manifest": self._manifest,
            "lhotse": self._lhotse,
            "kaldi": self._kaldi,
            "parquet": self._parquet,
        }
        writers[self._listing.layout](rows, path)

    def _spelling(self, written: str, audio: Path) -> str:
        """The path as it was `written` if that leads to the audio from the new list, and otherwise an absolute one."""
        place = os.path.abspath(self._new_place(audio))  # noqa: PTH100
        still_leads = any(os.path.abspath(folder / written) == place for folder in self._folders)  # noqa: PTH100
        return written if still_leads else place

    def _table(self, rows: Sequence[_Row], path: Path) -> None:
        listing, table = self._listing, [list(self._listing.header)]
        for origin, audio in rows:
            table.append(list(origin.cells))
            table[-1][listing.path_column or 0] = self._spelling(origin.written_path, audio)
        if listing.layout == "common_voice":  # its tools read no quotes, and no spreadsheet's marks
            _write_lines(path, map(listing.separator.join, table))
        elif not listing.separator:
            _write_lines(path, (name for [name] in table[1:]))
        else:
            write_table(path, table, listing.separator)

    def _manifest(self, rows: Sequence[_Row], path: Path) -> None:
        entries = dict(read_json_lines(self._listing.path))
        for origin, audio in rows:
            key = origin.listing.header[origin.listing.path_column or 0]
            entries[origin.number][key] = self._spelling(origin.written_path, audio)
        _write_lines(path, (json.dumps(entries[origin.number], ensure_ascii=False) for origin, _ in rows))

    def _lhotse(self, rows: Sequence[_Row], path: Path) -> None:
        """A cut is kept with its kept supervisions. A list of supervisions gets a list of their recordings."""
        source, kept = self._listing.path, defaultdict(set)
        for origin, _ in rows:
            kept[origin.number].add(origin.cells[0])
        entries = {number: entry for number, entry in read_json_lines(source) if number in kept}
        for number, entry in entries.items():
            for cut in lhotse.simple_cuts(entry) if "type" in entry else ():
                cut["supervisions"] = [each for each in cut.get("supervisions", ()) if str(each["id"]) in kept[number]]
                self._respell_recording(cut["recording"])
            if "sources" in entry:
                self._respell_recording(entry)
        if needed := {entry["recording_id"] for entry in entries.values() if "recording_id" in entry}:
            self._lhotse_recordings(needed, lhotse.recordings_beside(path))
        _write_lines(path, (json.dumps(entry, ensure_ascii=False) for entry in entries.values()))

    def _lhotse_recordings(self, ids: set[str], path: Path) -> None:
        """Unless that would replace a file: the full list of recordings serves any of their supervisions."""
        if path.exists():
            return
        listed = read_json_lines(lhotse.recordings_beside(self._listing.path))
        recordings = [self._respell_recording(entry) for _, entry in listed if entry["id"] in ids]
        _write_lines(path, (json.dumps(entry, ensure_ascii=False) for entry in recordings))

    def _respell_recording(self, recording: dict[str, Any]) -> dict[str, Any]:
        """lhotse reads a relative path from the working folder, so one that is right from there stays."""
        for source in filter(lambda source: source["type"] == "file", recording["sources"]):
            audio = lhotse.audio_path(source, self._listing.path)
            if self._new_place(audio) != Path(source["source"]):
                source["source"] = os.path.abspath(self._new_place(audio))  # noqa: PTH100
        return recording

    def _kaldi(self, rows: Sequence[_Row], folder: Path) -> None:
        """Each of Kaldi's files has an utterance, a recording or a speaker at the start of every line."""
        source, utterances = self._listing.path, {origin.cells[0] for origin, _ in rows}
        recordings = utterances
        if (source / "segments").exists():
            segments = kaldi.read_entries(source / "segments")
            recordings = {segments[utterance].split()[0] for utterance in utterances}
        speaker_of = kaldi.read_speakers(source)
        speakers = {speaker_of.get(utterance, utterance) for utterance in utterances}
        wanted = {
            _KALDI_BY_RECORDING: recordings,
            _KALDI_BY_UTTERANCE: utterances | recordings,
            _KALDI_BY_SPEAKER: speakers,
        }
        for file in sorted(filter(Path.is_file, source.iterdir())):
            if (keys := next((keys for names, keys in wanted.items() if file.name.startswith(names)), None)) is None:
                continue
            fields = (line.strip("\ufeff").split(maxsplit=1) for line in read_text(file).lines)
            entries = {key: "".join(rest).strip() for key, *rest in filter(None, fields) if key in keys}
            if file.name == "spk2utt":
                entries = {key: " ".join(filter(utterances.__contains__, own.split())) for key, own in entries.items()}
            elif file.name == "wav.scp":
                entries = {
                    key: self._spelling(name, locate(name, kaldi.audio_folders(source)))
                    for key, name in entries.items()
                }
            write_text(folder / file.name, "".join(f"{key} {value}\n" for key, value in entries.items()))

    def _parquet(self, rows: Sequence[_Row], path: Path) -> None:
        """A row group at a time, with the schema and the features that `datasets` noted in it."""
        import pyarrow.parquet

        kept, column = {origin.number: (origin, audio) for origin, audio in rows}, self._listing.path_column
        try:
            with (
                atomic_path(path) as scratch,
                parquet.open_shard(self._listing.path) as shard,
                pyarrow.parquet.ParquetWriter(scratch, shard.schema_arrow) as writer,
            ):
                first = 0
                for group in map(shard.read_row_group, range(shard.num_row_groups)):
                    numbers = [number for number in range(first, first + group.num_rows) if number in kept]
                    part = group.take(pyarrow.array([number - first for number in numbers], "int64"))
                    if column is not None:
                        names = [self._spelling(kept[each][0].written_path, kept[each][1]) for each in numbers]
                        field = part.field(column)
                        part = part.set_column(column, field, pyarrow.array(names, field.type))
                    if numbers:
                        writer.write_table(part)
                    first += group.num_rows
        except AudioError as error:
            raise CorpusError(f"{self._listing.path}: {error}") from error
