"""Another system's score file, in NIST's form: a segment's id, then a natural-log likelihood for each language."""

import math
import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ulimi.common.arrays import Floats, log_softmax
from ulimi.common.errors import CorpusError
from ulimi.common.languages import code_of, identity, match, near_miss, placeholder, tidy
from ulimi.common.wording import counted, listed
from ulimi.corpus.clip import Clip
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.corpus.tables.columns import COLUMNS
from ulimi.corpus.tables.text import Row, Table, find_column, heading_key, is_missing, read_table
from ulimi.decision.candidates import Candidates
from ulimi.decision.rejection import SURELY_KNOWN
from ulimi.evaluation.conditions import Conditions, plain_prior, shared_options
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.sample import clips_to_test
from ulimi.evaluation.segments import ID_HEADINGS, possible_ids, segment_ids
from ulimi.evaluation.trials import Trial
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY, Languages, Prior, RecognitionOptions
from ulimi.runtime import cache

_ID_COLUMN = [*ID_HEADINGS, *COLUMNS["path"], "id"]  # `id` comes last, since it is also Indonesian
_NOT_A_LANGUAGE = re.compile(
    "|unnamed[0-9]*|x|index|idx|row|start|end|dur|duration.*|(speech)?seconds|channel|speaker.*|spk|split|notes?"
    "|lang|language.*|label|truth|target|reference|prediction|predicted|answer|score|confidence|probability"
)
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?([0-9.,]+(e[-+]?[0-9]+)?|inf)", re.IGNORECASE)
_SUM_TOLERANCE = 0.02  # probabilities may have been rounded to two places
_LOWEST_LOG = math.log(np.finfo(float).tiny)
_FINGERPRINT_DIGITS = 12
_FEW_ROWS = 3


@dataclass(frozen=True, eq=False)
class Scores:
    """What some system said of each segment. Get one from `ulimi.read_scores`, and evaluate it as a model."""

    path: Path
    languages: list[str]
    rows: dict[str, Floats | None]
    """Each segment id has its log probabilities (languages,) under equal priors, or None for no answer."""
    notes: list[str]

    @property
    def fingerprint(self) -> str:
        """A short name that differs between files whose scores differ."""
        rows = sorted((name, [] if logs is None else logs.tolist()) for name, logs in self.rows.items())
        return cache.digest(self.languages, rows)[:_FINGERPRINT_DIGITS]

    def evaluate(
        self,
        corpus: CorpusSource,
        *,
        label_map: LabelMap = None,
        languages: Languages = None,
        prior: Prior = None,
        region: str | None = None,
        closed_set: bool = False,
        min_probability: float | None = None,
    ) -> Evaluation:
        """Measure the scores against a corpus's labels. No audio is read, and no clip is left out as seen."""
        RecognitionOptions(min_probability=min_probability)  # refuses a wrong value
        threshold = DEFAULT_MIN_PROBABILITY if min_probability is None else min_probability
        read = read_corpus(corpus, label_map, split="test", known=self.languages)
        self._check_languages(read.languages)
        known = [match(heading, read.languages, variants=False) or heading for heading in self.languages]
        prior = plain_prior(prior)
        candidates = Candidates.choose(known, languages, prior, closed_set, region)
        labels = [known[index] for index in candidates.indices]
        clips, notes = clips_to_test(read)
        truths = {label: match(label, labels) for label in {clip.language for clip in clips}}
        ids, trials = self._ids_of(clips), []
        for clip, logs in zip(clips, map(self.rows.get, ids), strict=True):
            posterior = None if logs is None else candidates.posterior(logs, SURELY_KNOWN)
            trials.append(Trial(clip, truths[clip.language], None, 0.0, posterior, None))
        if spare := len(self.rows) - len(set(ids)):
            notes.append(f"{self.path}: left out {counted(spare, 'row')} for clips that are not in the corpus")
        options = shared_options(read, known, candidates, threshold) | {"prior": prior, "region": region}
        evaluation = Evaluation(
            labels,
            trials,
            min_probability=threshold,
            log_priors=candidates.log_priors,
            conditions=Conditions([*map(str, read.paths)], self.fingerprint, options=options),
        )
        evaluation.notes += [*self.notes, *notes]
        return evaluation

    def _check_languages(self, tested: Sequence[str]) -> None:
        """Refuse headings that were surely meant for the corpus's languages, and do not name them."""
        unscored = [label for label in tested if not match(label, self.languages)]
        if len(unscored) == len(tested):
            raise CorpusError(
                f"{self.path} has none of the corpus's languages, {listed(tested)}. It has {listed(self.languages)}. "
                "Rename its columns, or add --label-map"
            )
        for heading in self.languages:
            if (meant := near_miss(heading, unscored)) and match(meant, unscored):
                raise CorpusError(f"{self.path} has a column {heading!r}. Did you mean {meant!r}? Rename it")

    def _ids_of(self, clips: Sequence[Clip]) -> list[str]:
        """Return the id of each clip's row. Every clip must have one, and share it with no other audio."""
        by_key = {_id_key(name): name for name in self.rows}
        ids = [next((by_key[key] for key in map(_id_key, own) if key in by_key), "") for own in possible_ids(clips)]
        if missing := ids.count(""):
            raise CorpusError(
                f"{self.path} has no row for {missing} of {counted(len(clips), 'clip')}, such as "
                f"{segment_ids(clips)[ids.index('')]!r}. Its first row is {next(iter(self.rows))!r:.100}. Name each "
                "clip by the end of its path, and leave the scores empty where the system had no answer"
            )
        owners: dict[str, Clip] = {}
        for name, clip in zip(ids, clips, strict=True):
            if owners.setdefault(name, clip).extent != clip.extent:
                raise CorpusError(
                    f"{self.path}: {name!r} could be {owners[name].short_description} or {clip.short_description}. "
                    "Give more of each clip's path"
                )
        return ids


def _id_key(name: str) -> str:
    """Return a key that is equal for one relative path as different systems spell it."""
    return re.sub(r"^(\.\.?/)+", "", unicodedata.normalize("NFC", name).replace("\\", "/"))


def _holds_counts(table: Table, position: int) -> bool:
    """Whether a column has another whole number in each row, as one that is headed `id` or `no` may."""
    cells = [row.cells[position] for row in table.rows]
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > _FEW_ROWS


def _language_columns(table: Table, id_column: Sequence[int]) -> dict[int, str]:
    """Return the language of each column of scores, by its position."""
    paths = find_column(table.header, [" ".join(_ID_COLUMN[:-1])])
    columns, seen = dict[int, str](), dict[str, str]()
    for position, heading in enumerate(map(tidy, table.header)):
        if position in (*id_column, *paths) or _NOT_A_LANGUAGE.fullmatch(heading_key(heading)):
            continue
        if not (code_of(heading) or any(_NUMBER.fullmatch(row.cells[position]) for row in table.rows)):
            continue  # a column of remarks
        if placeholder(heading) or heading_key(heading) in ("oos", "outofset"):
            raise CorpusError(f"{table.path}: the column {heading!r} names no language. Delete it")
        if _holds_counts(table, position):
            raise CorpusError(f"{table.path}: the column {heading!r} holds numbers of rows, not scores. Delete it")
        if identity(heading) in seen:
            twins = f"{seen[identity(heading)]!r} and {heading!r}"
            raise CorpusError(f"{table.path}: the columns {twins} are one language. Keep one")
        columns[position] = seen[identity(heading)] = heading
    if len(columns) < 2:
        raise CorpusError(
            f"{table.path} has scores for {counted(len(columns), 'language')}. Give a row for each segment, and a "
            "column for each of two or more languages"
        )
    return columns


def _row_scores(table: Table, row: Row, columns: dict[int, str]) -> list[float] | None:
    if all(is_missing(row.cells[position]) for position in columns):
        return None
    scores = []
    for position, language in columns.items():
        try:
            score = float(row.cells[position].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            score = math.nan
        if not score < math.inf:
            remedy = "Give a plain number" if code_of(language) else "Give a plain number, or delete the column"
            raise CorpusError(f"{table.where(row)}: {row.cells[position]!r:.40} is no score for {language!r}. {remedy}")
        scores.append(score)
    return scores if max(scores) > -math.inf else None


def _are_shares(scores: Floats) -> bool:
    """Whether every row of (segments, languages) adds up to 1 or to 100, as probabilities do and their logs cannot."""
    sums = scores.sum(axis=1)
    return bool((scores >= 0).all()) and any(np.allclose(sums, whole, rtol=_SUM_TOLERANCE) for whole in (1, 100))


def read_scores(path: str | os.PathLike[str]) -> Scores:
    """Read a CSV or TSV file with a `segmentid` column, and a column of natural-log likelihoods for each language."""
    table = read_table(Path(path), {"segment": _ID_COLUMN})
    id_column = find_column(table.header, _ID_COLUMN)
    columns, given = _language_columns(table, id_column), dict[str, list[float] | None]()
    for row in table.rows:
        name, scores = table.cell(row, id_column, "segment"), _row_scores(table, row, columns)
        if not name:
            raise CorpusError(f"{table.where(row)} names no segment. Fill it in or delete the row")
        if given.setdefault(name, scores) != scores:
            raise CorpusError(f"{table.where(row)} gives {name!r:.100} a second row of scores. Keep one")
    if not (answered := {name: scores for name, scores in given.items() if scores}):
        raise CorpusError(f"{path} has no scores. Add a row for each segment")
    values, notes = np.array([*answered.values()]), []
    if _are_shares(values):
        values = np.log(np.maximum(values, np.finfo(float).tiny))
        notes.append(f"{path}: its rows add up as probabilities do, so their logs are the scores")
    elif ((values >= 0) & (values <= 1)).all():
        raise CorpusError(f"{path} has scores from 0 to 1 that do not add up to 1. Give natural-log likelihoods")
    logs = log_softmax(np.maximum(values - values.max(axis=1, keepdims=True), _LOWEST_LOG))
    rows: dict[str, Floats | None] = dict.fromkeys(given)
    return Scores(Path(path), [*columns.values()], rows | dict(zip(answered, logs, strict=True)), notes)
