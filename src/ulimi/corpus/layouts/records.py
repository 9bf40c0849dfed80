"""Corpora that are typed rows and not text: shards, data frames, Hugging Face datasets and plain records."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ulimi.audio import parquet, tar
from ulimi.audio.remote import is_audio_name
from ulimi.audio.sources import Decoder, Encoded, source_name, unwrap
from ulimi.common.errors import AudioError, CorpusError
from ulimi.corpus.clip import Corpus, HeldAudio
from ulimi.corpus.layouts.lists import ClipReader, OwnAudio
from ulimi.corpus.origins import ListLayout
from ulimi.corpus.tables.columns import COLUMNS, required_columns, typed_row
from ulimi.corpus.tables.text import Table, find_column, missing_columns
from ulimi.corpus.tables.times import TimeColumns

Record = Mapping[str, Any]

_RECORDS = Path("the records")
_BATCH_ROWS = 256
_AUDIO_KEYS = ("audio", "array", "bytes", "samples", "waveform", "wav", "speech")


def _class_names(schema: Any) -> dict[str, Sequence[str]]:
    """The names of the classes that `datasets` stores as numbers, for each column that has them."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: each["names"] for name, each in features.items() if isinstance(each, dict) and "names" in each}
    return {}


def _with_class_names(record: Record, names: Mapping[str, Sequence[str]]) -> Record:
    named = dict(record)
    for column, classes in names.items():
        if isinstance(number := record.get(column), int):
            named[column] = classes[number] if 0 <= number < len(classes) else None  # -1 marks a row with no label
    return named


def _read_rows(
    layout: ListLayout, path: Path, records: Sequence[Record], audio: Sequence[OwnAudio], *, every_row: bool
) -> Corpus:
    """Read records as the rows of a table. `audio` has an entry for each, or is empty where they name files."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    rows = [typed_row(number, {key: record.get(key) for key in keys}) for number, record in enumerate(records)]
    table = Table(path, [str(key) for key in keys], rows, row_noun="row")
    required = required_columns(path=not audio, language=not every_row)
    if rows and not all(find_column(table.header, spellings) for spellings in required.values()):
        raise CorpusError(f"{path} must have {missing_columns(required)}. Add or rename one")
    folders = [Path()] if layout == "records" else [path.parent, Path()]
    # Beside audio of its own, a row's times say where that was cut from.
    times = TimeColumns(Table(path, [], []) if audio else table)
    return ClipReader(layout, table, folders, times, own_audio=audio, every_row=every_row).read()


def read_parquet(path: Path, *, every_row: bool = False) -> Corpus:
    """Read a shard with a column of audio, which stays on the disk until it is needed, or with a column of paths."""
    try:
        with parquet.open_shard(path) as file:
            column, names = parquet.audio_column(file.schema_arrow), _class_names(file.schema_arrow)
            table, count = (
                file.read([name for name in file.schema_arrow.names if name != column]),
                file.metadata.num_rows,
            )
            records = table.to_pylist() if table.num_columns else [{}] * count
    except AudioError as error:
        raise CorpusError(f"{path}: {error}") from error
    audio = [OwnAudio(Path(parquet.row_name(path, row))) for row in range(count)] if column else []
    named = [_with_class_names(record, names) for record in records]
    return _read_rows("parquet", path, named, audio, every_row=every_row)


def _sample_key(name: str) -> str:
    """Return what the files of one WebDataset sample share: their name up to the first dot after the last slash."""
    folder, slash, own = name.rpartition("/")
    return folder + slash + own.partition(".")[0]


def _sample_record(shard: Path, name: str) -> Record:
    try:
        return dict(json.loads(tar.read_member(tar.Member(str(shard), name))).items())
    except (ValueError, AttributeError, RecursionError) as error:
        raise CorpusError(f"{tar.member_name(shard, name)} is not a JSON object. Write the shard again") from error


def read_tar(path: Path, *, every_row: bool = False) -> Corpus:
    """Read a WebDataset shard, in which the JSON file of each sample holds its language and its other columns."""
    try:
        names = tar.names(path)
        recordings = list(filter(is_audio_name, names))
        described = {_sample_key(name): name for name in names if name.lower().endswith(".json")}
        keys = map(_sample_key, recordings)
        records = [{"key": key, **(_sample_record(path, described[key]) if key in described else {})} for key in keys]
    except AudioError as error:
        raise CorpusError(str(error)) from error
    audio = [OwnAudio(Path(tar.member_name(path, name))) for name in recordings]
    return _read_rows("tar", path, records, audio, every_row=every_row)


def is_frame(value: object) -> bool:
    """Whether it is a table of pandas, Polars, Arrow or `datasets`, none of which is imported to find out."""
    return any(hasattr(value, method) for method in ("reset_index", "to_dicts", "to_pylist", "with_format"))


def _frame_records(frame: Any) -> Iterator[Record]:
    if hasattr(frame, "with_format"):  # as Arrow, so that `datasets` decodes no audio
        for batch in frame.with_format("arrow").iter(batch_size=_BATCH_ROWS):
            yield from _frame_records(batch)
    elif hasattr(frame, "to_pylist"):
        names = _class_names(frame.schema)
        yield from (_with_class_names(record, names) for record in frame.to_pylist())
    elif hasattr(frame, "to_dicts"):
        yield from frame.to_dicts()
    else:
        frame = frame.reset_index(drop=not any(frame.index.names))
        yield from frame.astype(object).where(frame.notna(), None).to_dict("records")


def _as_mapping(record: Any) -> Record:
    if hasattr(record, "_asdict"):
        return record._asdict()
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    if not hasattr(record, "keys"):
        raise CorpusError(f"a record is a dict, a named tuple or a dataclass, not {type(record).__name__}. Give one")
    return dict(record)


def _audio_key(records: Sequence[Record]) -> str | None:
    """The key whose values are audio itself, and not paths."""

    def is_audio(key: str, value: object) -> bool:
        if isinstance(value, Mapping):
            return key in _AUDIO_KEYS or "bytes" in value or "array" in value
        return isinstance(value, Decoder) or (key in _AUDIO_KEYS and isinstance(value, Encoded | np.ndarray | list))

    keys = dict.fromkeys(key for record in records for key, value in record.items() if is_audio(key, value))
    return next((key for key in (*_AUDIO_KEYS, *keys) if key in keys), None)


def _own_audio(number: int, record: Record, key: str) -> OwnAudio:
    value = record.get(key)
    if isinstance(value, str | os.PathLike):
        return OwnAudio(Path(value))
    stated = find_column([str(each) for each in record], COLUMNS["sample_rate"])
    cell: dict[str, Any] = {"sampling_rate": [*record.values()][stated[0]] if stated else None}
    if isinstance(value, Decoder):
        cell["array"], cell["sampling_rate"], _ = unwrap(value, None)
    elif isinstance(value, Mapping):
        cell |= value
    else:
        cell["bytes" if key == "bytes" or isinstance(value, Encoded) else "array"] = value
        cell["path"] = record.get("path") if key == "bytes" else None  # the record is itself a cell
    name = source_name(cell)
    if name and cell.get("bytes") is None and cell.get("array") is None:
        return OwnAudio(Path(name))
    path = Path(f"record {number}{Path(name or '').suffix}")
    return OwnAudio(path, _hold(cell | {"path": str(path)}))


def _hold(cell: dict[str, Any]) -> HeldAudio:
    if isinstance(cell.get("bytes"), Encoded):
        cell["bytes"] = content = bytes(cell["bytes"])
    else:
        try:
            samples = cell["array"] = np.asarray(cell.get("array"))
            content = f"{samples.dtype} {samples.shape} {cell['sampling_rate']}".encode() + samples.tobytes()
        except ValueError:  # rows of unequal length, which get their error when they are opened
            content = repr(cell).encode()
    return HeldAudio(hashlib.sha256(content).hexdigest(), cell)


def read_records(source: Iterable[Any], *, every_row: bool = False) -> Corpus:
    """Read a data frame or an iterable of records, whose keys are read as a table's headings are."""
    records = list(_frame_records(source) if is_frame(source) else map(_as_mapping, source))
    audio = []
    if key := _audio_key(records):
        audio = [_own_audio(number, record, key) for number, record in enumerate(records)]
        records = [{name: value for name, value in record.items() if name != key} for record in records]
    return _read_rows("records", _RECORDS, records, audio, every_row=every_row)
