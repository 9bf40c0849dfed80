"""Writing some of a corpus's clips as a new corpus, in the layout that they were read from.

The rows are data for other tools, so each is copied byte for byte, but for a path that must change to stay right.
"""

import gzip
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ulimi.audio import parquet, tar
from ulimi.audio.sources import shard_entry
from ulimi.common.errors import AudioError, CorpusError, UsageError
from ulimi.corpus.clip import Clip
from ulimi.corpus.layouts import common_voice, kaldi, lhotse, lists
from ulimi.corpus.origins import Listing, Origin
from ulimi.corpus.tables.editing import with_cell, with_json_strings
from ulimi.corpus.tables.text import TextFile, list_suffix, read_json_lines, read_text
from ulimi.runtime.files import check_output
from ulimi.runtime.folders import check_output_folder, output_folder, written_together

_Row = tuple[Origin, Path]
"""A row that is kept, and its audio."""
_KALDI_BY_RECORDING = ("wav.scp", "reco2")
_KALDI_BY_UTTERANCE = ("segments", "text", "utt2", "feats.scp", "vad.scp")
_KALDI_BY_SPEAKER = ("spk2", "cmvn.scp")


def _root_folder(source: Path) -> Path | None:
    """The folder that a corpus is, or None where it is one list."""
    return source.parent if source.name == "wav.scp" else source if source.is_dir() else None


def check_subset_target(source: Path, target: Path, *, force: bool) -> None:
    """Before the long work, refuse a `target` that is in the way, or is not named as a corpus like `source` is."""
    if root := _root_folder(source):
        check_output_folder(target, force=force, inputs=[root])
        return
    if list_suffix(target) != list_suffix(source) or target.is_dir():
        raise UsageError(
            f"the kept clips are listed as in {source}. Name a file that ends with {list_suffix(source) or 'no suffix'}"
        )
    recordings = lhotse.recordings_beside(source)
    check_output(target, force=force, inputs=[source, recordings])
    if recordings != source and recordings.exists():
        if lhotse.recordings_beside(target) == target:
            raise UsageError(f"lhotse's recordings are found by their supervisions' name. Put that word in {target}")
        check_output(lhotse.recordings_beside(target), force=force, inputs=[source, recordings])


def write_subset(source: Path, clips: Sequence[Clip], kept: Sequence[Clip], target: Path, *, force: bool) -> None:
    """Write the `kept` ones of the `clips` that were read from `source`.

    A list gives a list, whose paths lead to the same audio. A folder gives a folder, with copies of the lists and of
    the audio that lie inside it.
    """
    rows, listings, root = _rows_by_list(kept), _listings(clips), _root_folder(source)
    if root is None:
        with written_together(target.parent) as scratch:
            for path, listing in listings.items():
                _ListWriter(listing, target, lambda audio: audio).write(rows[path], scratch / target.name)
        return

    # Without Common Voice's other lists, the new corpus would no longer be divided into sets.
    kept_audio = {clip.path for clip in kept}
    for validated in [path for path in listings if path.name == common_voice.VALIDATED]:
        for path in common_voice.set_lists(validated.parent).values():
            in_set = lists.read_clip_table(path, every_row=True).clips
            listings |= _listings(in_set)
            rows |= _rows_by_list(clip for clip in in_set if clip.path in kept_audio)

    def inside(path: Path) -> Path | None:
        absolute, top = Path(_absolute(path)), _absolute(root)
        return absolute.relative_to(top) if absolute.is_relative_to(top) else None

    def new_place(audio: Path) -> Path:
        return target / relative if (relative := inside(audio)) and not tar.shard_member(audio) else audio

    with output_folder(target, force=force) as scratch:
        for audio in kept_audio:
            if not shard_entry(audio) and (relative := inside(audio)):
                (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(audio, scratch / relative)
        for path, listing in listings.items():
            relative = path.relative_to(root)
            (scratch / relative).parent.mkdir(parents=True, exist_ok=True)
            _ListWriter(listing, target / relative, new_place).write(rows[path], scratch / relative)


def _listings(clips: Iterable[Clip]) -> dict[Path, Listing]:
    return {clip.origin.listing.path: clip.origin.listing for clip in clips if clip.origin}


def _rows_by_list(clips: Iterable[Clip]) -> defaultdict[Path, list[_Row]]:
    rows = defaultdict(list)
    for clip in clips:
        if clip.origin:
            rows[clip.origin.listing.path].append((clip.origin, clip.path))
    return rows


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - links are not followed


def _write_lines(path: Path, original: TextFile, lines: Iterable[str]) -> None:
    data = original.encode(lines)
    path.write_bytes(gzip.compress(data, mtime=0) if path.suffix.lower() == ".gz" else data)


def _moved_folders(listing: Listing, home: Path) -> list[tuple[Path, Path]]:
    """Each folder that the list's paths may start from, with its counterpart for a list at `home`."""
    working_folder = (Path(), Path())
    if listing.layout == "lhotse":  # its tools know no other
        return [working_folder]
    if listing.layout == "kaldi":
        return list(zip(kaldi.audio_folders(listing.path), kaldi.audio_folders(home), strict=True))
    folders, _ = lists.audio_folders(listing.path)
    return [*((folder, home.parent / folder.relative_to(listing.path.parent)) for folder in folders), working_folder]


class _ListWriter:
    """Writes some rows of one list, which will lie at `home`. `new_place` says where an audio file will be then."""

    def __init__(self, listing: Listing, home: Path, new_place: Callable[[Path], Path]) -> None:
        self._listing, self._new_place = listing, new_place
        self._folders = _moved_folders(listing, home)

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
        place = _absolute(self._new_place(audio))

        def leads_to(path: str, folder: Path) -> bool:
            return path in map(_absolute, lists.candidate_paths(written, [folder]))

        new_folder = next((new for old, new in self._folders if leads_to(_absolute(audio), old)), None)
        return written if new_folder and leads_to(place, new_folder) else place

    def _table(self, rows: Sequence[_Row], path: Path) -> None:
        original, table = read_text(self._listing.path), lists.read_list(self._listing.path, every_row=True)
        line_counts = {row.line: row.line_count for row in table.rows}
        lines = original.lines[: table.header_line]
        for origin, audio in rows:
            text = "".join(original.lines[origin.number - 1 : origin.number - 1 + line_counts[origin.number]])
            if (spelling := self._spelling(origin.written_path, audio)) != origin.written_path:
                text = with_cell(text, table, self._listing.path_column or 0, spelling)
            lines.append(text)
        _write_lines(path, original, lines)

    def _manifest(self, rows: Sequence[_Row], path: Path) -> None:
        original, lines = read_text(self._listing.path), []
        for origin, audio in rows:
            key = origin.listing.header[origin.listing.path_column or 0]
            spellings = {origin.written_path: self._spelling(origin.written_path, audio)}
            lines.append(with_json_strings(original.lines[origin.number - 1], key, spellings))
        _write_lines(path, original, lines)

    def _lhotse(self, rows: Sequence[_Row], path: Path) -> None:
        """A cut is kept with its kept supervisions. A list of supervisions gets a list of their recordings."""
        source, kept_ids = self._listing.path, defaultdict(set)
        for origin, _ in rows:
            kept_ids[origin.number].add(origin.cells[0])
        original, entries, lines = read_text(source), dict(read_json_lines(source)), []
        for number, ids in kept_ids.items():
            line, entry = original.lines[number - 1], entries[number]
            cuts = list(lhotse.simple_cuts(entry)) if "type" in entry else []
            if any(str(each["id"]) not in ids for cut in cuts for each in cut.get("supervisions", ())):
                for cut in cuts:
                    cut["supervisions"] = [each for each in cut.get("supervisions", ()) if str(each["id"]) in ids]
                line = json.dumps(entry, ensure_ascii=line.isascii()) + line[len(line.rstrip()) :]
            recordings = [entry] if "sources" in entry else [cut["recording"] for cut in cuts]
            lines.append(self._with_new_sources(line, recordings))
        _write_lines(path, original, lines)
        if any("recording_id" in entry for entry in entries.values()):
            needed = {entries[number].get("recording_id") for number in kept_ids}
            self._lhotse_recordings(needed, lhotse.recordings_beside(path))

    def _lhotse_recordings(self, ids: set[object], path: Path) -> None:
        source = lhotse.recordings_beside(self._listing.path)
        original, kept = read_text(source), [each for each in read_json_lines(source) if each[1]["id"] in ids]
        lines = [self._with_new_sources(original.lines[number - 1], [recording]) for number, recording in kept]
        _write_lines(path, original, lines)

    def _with_new_sources(self, line: str, recordings: Sequence[lhotse.Entry]) -> str:
        """A line of lhotse's, with the files of its `recordings` spelt for the new list."""
        files = [source for recording in recordings for source in recording["sources"] if source["type"] == "file"]
        audio = {source["source"]: lhotse.audio_path(source, self._listing.path) for source in files}
        return with_json_strings(line, "source", {name: self._spelling(name, path) for name, path in audio.items()})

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
        folder.mkdir(exist_ok=True)
        for file in sorted(filter(Path.is_file, source.iterdir())):
            if (keys := next((keys for names, keys in wanted.items() if file.name.startswith(names)), None)) is None:
                continue
            original, lines = read_text(file), []
            for line in original.lines:
                key, *rest = line.strip("\ufeff").split(maxsplit=1) or [""]
                if key in keys:
                    value = "".join(rest).rstrip()
                    end = len(line.rstrip())
                    lines.append(line[: end - len(value)] + self._kaldi_value(file, value, utterances) + line[end:])
            _write_lines(folder / file.name, original, lines)

    def _kaldi_value(self, file: Path, value: str, utterances: set[str]) -> str:
        """What follows the id on a kept line of `file`."""
        if file.name == "wav.scp":
            return self._spelling(value, lists.locate(value, kaldi.audio_folders(file.parent)))
        if file.name == "spk2utt" and not utterances.issuperset(value.split()):
            return " ".join(utterance for utterance in value.split() if utterance in utterances)
        return value

    def _parquet(self, rows: Sequence[_Row], path: Path) -> None:
        """Copy a row group at a time, with the schema and the features that `datasets` noted in it."""
        import pyarrow.parquet

        kept, column = {origin.number: (origin, audio) for origin, audio in rows}, self._listing.path_column
        try:
            with (
                parquet.open_shard(self._listing.path) as shard,
                pyarrow.parquet.ParquetWriter(path, shard.schema_arrow) as writer,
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
