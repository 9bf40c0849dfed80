"""What the columns of a corpus list mean, and which of the others a user should be told about."""

import re
from collections.abc import Collection, Mapping

from ulimi.corpus.tables.text import Row, Spellings, Table, cell_text, heading_key

ANSWER_COLUMNS = ("track", "name", "probability", "message", "mixed")
"""These are read only in a list that Ulimi wrote. Elsewhere a track, for one, is more often a song's number."""

COLUMNS: dict[str, Spellings] = {
    "path": [
        "path",
        "file file_name audio file_path audio_path audio_filepath",
        "audio_file audio_filename wav wav_path wav_file wav_filename wav_filepath relative_path sound_file",
        "recording clip",
    ],
    "language": [
        "language lang",
        "language_code lang_code",
        "label locale",
        "language_name language_label source_lang",
        "language_id lang_id",
        "group",  # as `group` writes it
    ],
    "speaker": [
        "speaker speaker_id spk",
        "client_id",
        "spk_id spkr spkr_id speaker_code speaker_label speaker_no speaker_number talker talker_id",
        "speaker_name spk_name talker_name",
        "participant participant_id reader reader_id voice voice_id",
    ],
    "channel": ["channel", "channel_id channel_index channel_no channel_number channel_selector chan ch"],
    "split": ["split", "set subset partition"],
    "sample_rate": ["sample_rate sampling_rate", "sr"],
    "collection": ["corpus", "dataset"],
    "source": ["source"],  # a collection or, in a list that `prepare` wrote, the recording that was cut
    "source_start": ["source_start"],  # marks a list that `prepare` wrote
    "status": ["status"],  # marks a list that `identify`, `segment` or `group` wrote
    "chosen": ["chosen"],  # marks a list that `label` wrote
    **{name: [name] for name in ANSWER_COLUMNS},
    # In a list that `check` wrote. It adds the prefix where the list had a column of that name.
    "resolved_path": ["resolved_path"],
    "verdict": ["ulimi_verdict", "verdict"],
    "expected": ["ulimi_expected", "expected"],
    "heard": ["ulimi_heard", "heard"],
    "score": ["ulimi_score", "score"],
    "remark": ["ulimi_remark", "remark"],
}
"""The headings of each column, by its meaning. The time columns are in `times`."""

_PATH_KEYS = {heading_key(heading) for tier in COLUMNS["path"] for heading in tier.split()}
_DESCRIPTIVE = re.compile(
    # Written by Ulimi
    "name|probability|probabilities|unknownprobability|(total)?(speech)?seconds|top|shortlist|message|sourceend|sourcechannel|sourcetrack"
    "|(ulimi)?(score|remark)|ulimi.*|kept|model|nearest|similarity|mapx|mapy"
    # Row numbers and identifiers
    "|(row|utt|utterance|audio|clip|segment|sample|file)?(id|idx|index|no)|unnamed[0-9]*|key"
    # What is said
    "|.*(sentence|text|transcript|translation|prompt|words|tokens).*"
    # Remarks, and facts about the speaker or the file
    "|notes?|comments?|remarks?|description|title|url|licen[cs]e|(recording)?date|age|gender|sex|accents?|variant"
    "|segment|.*votes|charpersec|qualitytags|(num|n)?channels|(num|n)samples|format|codec|(wav)?(file)?size"
)


def required_columns(*, path: bool = True, language: bool = True) -> dict[str, Spellings]:
    return {name: COLUMNS[name] for name, wanted in (("path", path), ("language", language)) if wanted}


def typed_row(number: int, values: Mapping[str, object]) -> Row:
    """A record's values as the cells of a row. Spaces around a path are kept, since a file's name may have them."""
    cells = {key: cell_text(value) for key, value in values.items()}
    return Row(number, [cell if cell.strip() == cell or _is_path(key) else cell.strip() for key, cell in cells.items()])


def _is_path(heading: object) -> bool:
    return heading_key(str(heading)) in _PATH_KEYS


def unused_columns(table: Table, used: Collection[int]) -> list[int]:
    """The positions of the columns that hold something, are not `used`, and are not known to be mere description."""
    return [
        position
        for position, key in enumerate(map(heading_key, table.header))
        if key
        and position not in used
        and not _DESCRIPTIVE.fullmatch(key)
        and any(row.cells[position] for row in table.rows)
    ]
