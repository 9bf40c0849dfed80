"""The tables that Ulimi itself writes, read back as corpora: which of their rows have a label to trust."""

from collections.abc import Callable

from ulimi.common.languages import fold, identity, name_of
from ulimi.common.wording import counted

Cells = Callable[[str], str]
"""Gives one row's cell for a key of `COLUMNS`, or empty text where the table has no such column."""

_VERDICTS = ("match", "mismatch", "unsure", "no_speech", "error")
_STATUSES_WITH_NO_LANGUAGE = ("uncertain", "unknown", "no_speech", "error")
_MIXED_MESSAGE = "more than one language"


def reason_to_leave_out(cell: Cells, *, is_answers: bool) -> str | None:
    """Why a row's label is not to be trusted, as the end of a note. None for a row that can be used.

    `is_answers` says that `identify`, `segment` or `group` wrote the table.
    """
    verdict = cell("verdict").casefold()
    is_checked = verdict in _VERDICTS or bool(verdict and cell("expected"))
    if not cell("language") and (is_answers or is_checked):
        return "with no language"
    if verdict in ("no_speech", "error"):
        return "in which `check` found no speech, or could not read the file"
    if is_checked and verdict != "match" and not _is_corrected_since_check(cell):
        return f"whose verdict is {verdict:.20}. To use one, correct its language or change its verdict to match"
    if is_answers and _has_the_name_that_identify_gave(cell):
        if _MIXED_MESSAGE in cell("message") or cell("mixed") not in ("", "{}"):
            return "in which `identify` heard more than one language. `segment` gives a row for each stretch"
        if cell("status") in _STATUSES_WITH_NO_LANGUAGE:
            return "whose language is only a fallback. To use one, change its status to ok"
    return None


def is_models_answer(cell: Cells) -> bool:
    """Whether a row's label is still the one that `identify` or `segment` gave it."""
    if cell("heard"):  # a table of collected calls keeps the model's answer there, apart from a person's label
        return False
    is_named = cell("status") == "ok" and bool(cell("probability"))
    return is_named and (not cell("name") or _has_the_name_that_identify_gave(cell))


def models_answers_note(answers: int, rows: int) -> str:
    return (
        f"the labels of {answers} of {counted(rows, 'row')} are the model's own answers. Unless a person has checked "
        "them, an accuracy on them shows only that the model agrees with itself"
    )


def _has_the_name_that_identify_gave(cell: Cells) -> bool:
    """Whether the language is still that of the `name` column, which a person who corrects it leaves behind."""
    language, name = cell("language"), cell("name")
    return bool(name) and (identity(language) == identity(name) or fold(name_of(language)) == fold(name))


def _is_corrected_since_check(cell: Cells) -> bool:
    """Whether a checked row's language is no longer the one that was checked."""
    language = identity(cell("language"))
    if expected := cell("expected"):
        return language != identity(expected)
    # A row that had no label got no score either, so any label that it has now is a person's.
    had_no_label = cell("verdict") == "unsure" and cell("remark") != "" and not cell("score")
    return had_no_label or language == identity(cell("heard"))
