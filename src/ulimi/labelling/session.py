"""One person's run through a heap of clips: the clip on offer, the answers so far, and undoing them."""

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ulimi.adaptation.selection import Answer, Offer, Progress, Selector
from ulimi.common.errors import UsageError
from ulimi.common.languages import fold, match, name_of, near_miss, placeholder, tidy
from ulimi.labelling.table import LabelTable

NOT_LANGUAGES = {"other": "other", "others": "other", "nospeech": "no_speech", "skip": "skip"}
"""The answers that name no language, by their spellings without spaces."""
_MAX_LABEL_CHARACTERS = 60


def _non_language(label: str) -> str | None:
    """Return `other`, `no_speech` or `skip` for a label that names no language. One such as `?` is a skip."""
    word = placeholder(label)
    return word and NOT_LANGUAGES.get(fold(word), "skip")


class Session:
    """`candidates` each get a key on the page. `known` are the labels that a typed language may mean."""

    def __init__(self, selector: Selector, table: LabelTable, candidates: Sequence[str], known: Sequence[str]) -> None:
        self.clips = selector.clips
        self._selector, self._table = selector, table
        self._candidates, self._known = sorted(candidates, key=name_of), list(dict.fromkeys([*candidates, *known]))
        self._lock = threading.Lock()  # each request has a thread of its own
        self._answered: list[Offer] = []  # in this run, oldest first
        self._refit()
        self._offer = selector.next()

    def answer(self, number: int, typed: str) -> None:
        """Save the answer about the clip on offer, and move on to the next."""
        with self._lock:
            if self._offer is None or number != self._offer.number:
                raise UsageError("that clip is not the one on offer. Is this page open twice? Reload it")
            self._table.write(number, Answer(self._checked_label(typed), self._offer.chosen))
            self._answered.append(self._offer)
            self._refit()
            self._offer = self._selector.next()

    def undo(self) -> None:
        """Take back the latest answer of this run, and offer its clip again."""
        with self._lock:
            if not self._answered:
                raise UsageError(f"there is nothing to undo. To change an earlier answer, edit {self._table.path}")
            self._table.write(self._answered[-1].number, None)
            self._offer = self._answered.pop()
            self._refit()

    def progress(self) -> Progress:
        with self._lock:
            return self._selector.progress()

    def state(self) -> dict[str, Any]:
        """Return what the page shows.

        It leaves out the model's guess and why the clip was chosen. A listener who saw them would lean toward the
        guess, and the accuracy on those labels would flatter the model.
        """
        with self._lock:
            counts, progress = Counter(each.label for each in self._answers.values()), self._selector.progress()
            languages = dict.fromkeys([*self._candidates, *(each for each in counts if not _non_language(each))])
            latest = self._answers.get(self._answered[-1].number) if self._answered else None
            return {
                "clip": self._offer and self._offer.number,
                "file": self._offer and tidy(self.clips[self._offer.number].description),
                "languages": [{"label": label, "name": name_of(label)} for label in languages],
                "suggestions": sorted(map(name_of, self._known)),
                "counts": counts,
                "latest": latest and latest.label,
                "can_undo": bool(self._answered),
                "answered": len(self._answers),
                "clips": len(self.clips),
                "table": tidy(str(self._table.path)),
                "measured": progress.measured,
                "before": progress.before,
                "after": progress.after,
            }

    def _refit(self) -> None:
        """Read the table again, give each language one spelling, and fit the model to the answers."""
        spellings: dict[str, str] = {}
        self._answers: dict[int, Answer] = {}
        for number, answer in self._table.read().items():
            if answer.label not in spellings:
                spellings[answer.label] = self._spelling(answer.label, list(spellings.values()))
            self._answers[number] = replace(answer, label=spellings[answer.label])
        self._selector.update(self._answers)

    def _spelling(self, label: str, used: Sequence[str]) -> str:
        return _non_language(label) or match(label, [*self._known, *used], variants=False) or label

    def _checked_label(self, typed: str) -> str:
        label, used = tidy(typed), list(dict.fromkeys(each.label for each in self._answers.values()))
        if not 0 < len(label) <= _MAX_LABEL_CHARACTERS:
            raise UsageError(f"type a language's name or code, in at most {_MAX_LABEL_CHARACTERS} characters")
        if not _non_language(label) and (meant := near_miss(label, [*self._known, *used])):
            raise UsageError(f"{label!r} looks like a slip for {meant}. Type that or, for another language, its code")
        return self._spelling(label, used)
