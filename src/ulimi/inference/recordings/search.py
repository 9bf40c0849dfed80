"""Finding a talker's turns.

The speech is cut where the voice changes, and where the first stage of the cascade hears a change between short units.
Each stretch between those cuts is then scored by the whole cascade, without its neighbours, since an encoder spreads
the commoner language over all that it hears at once. Last, the model of turns joins the stretches of one language.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ulimi.common.arrays import Floats, Ints, Mask
from ulimi.decision.candidates import Posterior
from ulimi.decision.turns import best_states, state_logs
from ulimi.features.extractors import FeatureExtractor
from ulimi.inference.ensemble import Evidence
from ulimi.inference.options import DEFAULT_MIN_PROBABILITY, RecognitionOptions
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings.cuts import Cutter
from ulimi.inference.recordings.talkers import Talkers
from ulimi.inference.turns import Turn, change_costs, joined, stretch_states
from ulimi.runtime.executor import Executor
from ulimi.vad.network import STEP_SECONDS
from ulimi.vad.parts import equal_parts, scored_windows
from ulimi.vad.windows import WINDOW_SECONDS, Window

_BLOCK_SECONDS = 60.0  # of speech is searched at a time, so that memory does not grow with the recording
_LONGEST_WINDOW_SECONDS = 1.5 * WINDOW_SECONDS  # as `WindowBuilder` makes them
_SHORTEST_SHARE = 0.72  # of `shortest_turn`, for the shortest stretch, since a turn's edges are never exact
_LONGEST_UNIT = 3  # times the shortest stretch
_LONGEST_STRETCH_STEPS = 300  # 12 s
# The cost of a cut between voices, among few candidates and among many, of which short stretches say less.
_VOICE_NATS, _FEW_AND_MANY = (290.0, 350.0), (2, 20)
_UNIT_NATS = 180.0  # the cost of a cut between units of one voice
_CANDIDATE_NATS = 3.0  # in each unit, for a candidate against the model's other languages
_SURE_PROBABILITY, _PROBABLE = 0.9, 0.5
_MOST_SKIPPED_SECONDS = 15.0  # of speech, after which the cascade hears a stretch whatever its units say


def turns_by_channel(
    recognizer: Recognizer, talkers: Talkers, executor: Executor | None = None
) -> dict[int, list[Turn]]:
    """Each talker's turns, from all the speech. An `executor` shares out the blocks."""
    blocks = _blocks(talkers.windows(recognizer.ensemble.recipe.speech))
    found: dict[int, list[Turn]] = {channel: [] for channel in talkers.channels}
    work = functools.partial(_search_block, recognizer)
    for channel, turns in executor.map(work, blocks) if executor else map(work, blocks):
        found[channel] += turns
    return {channel: joined(recognizer, turns) for channel, turns in found.items()}


def turns_of(recognizer: Recognizer, windows: Iterable[Window]) -> list[Turn]:
    """One talker's turns."""
    blocks = (block for _, block in _blocks((0, window) for window in windows))
    return joined(recognizer, [turn for block in blocks for turn in _Search(recognizer, block).turns()])


def _blocks(windows: Iterable[tuple[int, Window]]) -> Iterator[tuple[int, list[Window]]]:
    """Each channel's windows in runs of about `_BLOCK_SECONDS`."""
    held = defaultdict[int, list[Window]](list)
    for channel, window in windows:
        held[channel].append(window)
        if sum(each.seconds for each in held[channel]) >= _BLOCK_SECONDS:
            yield channel, held.pop(channel)
    yield from held.items()


def _search_block(recognizer: Recognizer, block: tuple[int, list[Window]]) -> tuple[int, list[Turn]]:
    channel, windows = block
    return channel, _Search(recognizer, windows).turns()


class _Search:
    """The search of one block. Positions are numbers of the block's own steps, from which long pauses are left out."""

    def __init__(self, recognizer: Recognizer, windows: Sequence[Window]) -> None:
        self._recognizer, self._speech = recognizer, functools.reduce(Window.then, windows)
        self._whole = np.array([0, len(self._speech.steps)])
        self._is_one_window = len(windows) == 1
        self._shortest = round(_SHORTEST_SHARE * recognizer.shortest_turn / STEP_SECONDS)
        self._features: dict[tuple[FeatureExtractor, int], Floats] = {}

    def turns(self) -> list[Turn]:
        """The block's turns. One window is searched only on a sign of a second language, or for very brief turns."""
        speech, shortest = self._speech, self._recognizer.shortest_turn
        is_screened = self._is_one_window and shortest >= RecognitionOptions.shortest_turn
        if fault := self._recognizer.rate_fault(speech):
            return [replace(Turn.faulty(self._recognizer, fault, speech.seconds), spans=_spans(speech))]
        if speech.seconds >= 2 * shortest and (not is_screened or self._may_change()):
            edges, posteriors = self._joined_stretches(self._proposed_edges())
        else:
            edges, posteriors = self._whole, [self._whole_posterior]
        parts = [speech.part(start, stop) for start, stop in itertools.pairwise(edges)]
        return [Turn(posterior, part.seconds, _spans(part)) for part, posterior in zip(parts, posteriors, strict=True)]

    @functools.cached_property
    def _cutter(self) -> Cutter:
        return Cutter(self._speech)

    @functools.cached_property
    def _whole_evidence(self) -> list[Evidence]:
        return self._evidence(self._whole, self._recognizer.stages)[0]

    @functools.cached_property
    def _whole_posterior(self) -> Posterior:
        return self._recognizer.score(self._whole_evidence)

    def _voice_edges(self, longest: int) -> Ints:
        cut_nats = float(np.interp(len(self._recognizer.labels), _FEW_AND_MANY, _VOICE_NATS))
        longest = max(longest, _LONGEST_UNIT * self._shortest)
        return self._cutter.edges(0, self._whole[1], self._shortest, longest, cut_nats)

    def _unit_edges(self, voices: Ints) -> Ints:
        shortest, longest = self._shortest, _LONGEST_UNIT * self._shortest
        edges = [self._cutter.edges(a, b, shortest, longest, _UNIT_NATS) for a, b in itertools.pairwise(voices)]
        return np.unique(np.concatenate(edges))

    def _may_change(self) -> bool:
        """Whether another language is heard in a second voice, in half of a long clip, or in part of a doubtful one."""
        first_stage = self._recognizer.stages[:1]
        voices = self._voice_edges(self._whole[1])
        if len(voices) > 2 and self._holds_another(self._evidence(voices, first_stage)):
            return True
        if self._holds_another([[half] for half in self._whole_evidence]):
            return True
        if _is_sure(self._whole_posterior):
            return False
        units = self._unit_edges(voices)
        evidence = self._evidence(units, first_stage)
        return bool(_changes(self._states(units, evidence)).any()) and self._holds_another(evidence)

    def _holds_another(self, parts: Sequence[list[Evidence]]) -> bool:
        """Whether the parts differ, and one is probably not in the whole's state.

        Where the first stage knows the language poorly, its guesses differ from part to part, but none is probable.
        """
        if len(parts) == 1:
            return False
        logs = np.array([state_logs(self._recognizer.score(part)) for part in parts])
        if len(set(logs.argmax(axis=1))) == 1:
            return False
        others = np.delete(logs, state_logs(self._whole_posterior).argmax(), axis=1)
        return bool(others.max() >= math.log(_PROBABLE))

    @functools.cached_property
    def _voices(self) -> Ints:
        """The edges at which the voice seems to change, and others where one voice goes on for long."""
        return self._voice_edges(_LONGEST_STRETCH_STEPS)

    def _change_costs(self, edges: Ints) -> Floats:
        """What a change of language costs at each inner edge."""
        return change_costs(self._recognizer, is_new_voice=np.isin(edges[1:-1], self._voices))

    @functools.cached_property
    def _units(self) -> tuple[Ints, Floats]:
        """The edges of the short units, and the first stage's scores of each, as (units, the model's languages)."""
        units = self._unit_edges(self._voices)
        # A unit is too short to be told from an unknown language, so its states are all the model's own languages.
        evidence = self._evidence(units, self._recognizer.stages[:1])
        logs = np.array([self._recognizer.ensemble.score(unit)[0] for unit in evidence])
        logs[:, self._recognizer.candidates.indices] += _CANDIDATE_NATS
        return units, logs

    def _proposed_edges(self) -> Ints:
        """Wherever a turn might end. A needless cut costs only time, since the stretches are joined again."""
        units, logs = self._units
        return np.union1d(self._voices, units[1:-1][_changes(best_states(logs, self._change_costs(units)))])

    def _stretch_evidence(self, edges: Ints) -> Iterator[list[Evidence]]:
        """Each stretch's evidence from the cascade.

        Where the units go on in a language that the cascade has just named, the stretch is taken for more of the same.
        """
        recognizer, (units, unit_logs) = self._recognizer, self._units
        may_skip = len(recognizer.stages) > 1 and not self._is_one_window
        heard, language, skipped_seconds = list[Evidence](), None, 0.0
        for start, stop in itertools.pairwise(edges):
            seconds, logs = (
                self._speech.part(start, stop).seconds,
                unit_logs[(start <= units[:-1]) & (units[:-1] < stop)],
            )
            if may_skip and logs.sum(axis=0).argmax() == language and skipped_seconds < _MOST_SKIPPED_SECONDS:
                skipped_seconds += seconds
                scale = seconds / sum(part.seconds for part in heard)
                yield [part.scaled(scale) for part in heard]
                continue
            [heard], skipped_seconds = self._evidence(np.array([start, stop]), recognizer.stages), 0.0
            posterior = recognizer.score(heard)
            is_named = posterior.confidence >= DEFAULT_MIN_PROBABILITY
            language = recognizer.candidates.indices[posterior.logs.argmax()] if is_named else None
            yield heard

    def _joined_stretches(self, edges: Ints) -> tuple[Ints, list[Posterior]]:
        """The edges that remain once neighbours in one language are joined, and the posterior between each two."""
        recognizer = self._recognizer
        evidence = list(self._stretch_evidence(edges))
        # At first no stretch counts as short, so that several can make up one turn in a language that was left out.
        for is_first in itertools.chain([True], itertools.repeat(False)):
            is_change = _changes(
                self._states(edges, evidence, as_long=is_first and recognizer.candidates.narrowing > 0)
            )
            if is_change.all() and not is_first:
                break
            kept = np.flatnonzero(np.r_[True, is_change, True])
            evidence = [self._union(edges[[a, b]], evidence[a:b]) for a, b in itertools.pairwise(kept)]
            edges = edges[kept]
        return edges, [recognizer.score(each) for each in evidence]

    def _union(self, edges: Ints, stretches: Sequence[list[Evidence]]) -> list[Evidence]:
        """The evidence of neighbouring stretches. Where it is brief and in doubt, they are encoded again as one."""
        summed = list(itertools.chain(*stretches))
        is_long = sum(part.seconds for part in summed) > _LONGEST_WINDOW_SECONDS
        is_whole_clip = self._is_one_window and np.array_equal(edges, self._whole)  # which gets the same scores always
        if len(stretches) == 1 or (not is_whole_clip and (is_long or _is_sure(self._recognizer.score(summed)))):
            return summed
        return self._evidence(edges, self._recognizer.stages)[0]

    def _states(self, edges: Ints, evidence: Sequence[list[Evidence]], *, as_long: bool = False) -> Ints:
        seconds = [math.inf if as_long else sum(part.seconds for part in stretch) for stretch in evidence]
        posteriors = [self._recognizer.score(stretch) for stretch in evidence]
        return stretch_states(self._recognizer, posteriors, seconds, self._change_costs(edges))

    def _evidence(self, edges: Ints, stages: Sequence[int]) -> list[list[Evidence]]:
        """For the stretch between each two edges, the evidence of each part in which it is encoded."""
        ensemble = self._recognizer.ensemble
        stretches = (self._speech.part(start, stop) for start, stop in itertools.pairwise(edges))
        return [
            [
                ensemble.extract(part, stages, self._remembered, self._recognizer.candidates, opening_first=True)
                for part in _parts(stretch, ensemble.recipe.split_seconds)
            ]
            for stretch in stretches
        ]

    def _remembered(self, extractor: FeatureExtractor, window: Window, device: str) -> Floats:
        """A part's features, computed only once in a search."""
        if (key := (extractor, hash(window.samples.tobytes()))) not in self._features:
            self._features[key] = self._recognizer.ensemble.features(extractor, window, device)
        return self._features[key]


def _parts(stretch: Window, split_seconds: float) -> list[Window]:
    """A stretch in parts as long as those that a model is trained and tested on."""
    count = math.ceil(stretch.seconds / WINDOW_SECONDS) if stretch.seconds > _LONGEST_WINDOW_SECONDS else 1
    windows = [stretch.excerpt(*part) if part else stretch for part in equal_parts(stretch.seconds, count)]
    return [part for window in windows for part in scored_windows(window, split_seconds)]


def _is_sure(posterior: Posterior) -> bool:
    return max(posterior.confidence, posterior.unknown_probability) >= _SURE_PROBABILITY


def _changes(states: Ints) -> Mask:
    """For each gap between stretches, whether the state changes there."""
    return np.diff(states) != 0


def _spans(speech: Window) -> Floats:
    """The start and end in seconds of each run of speech with its margins, as (runs, 2)."""
    runs = np.split(np.arange(len(speech.steps)), np.flatnonzero(np.diff(speech.steps) > 1) + 1)
    ends = [(speech.steps[run[0]], speech.steps[run[-1]] + 1) for run in runs if speech.speech[run].any()]
    return np.array(ends) * STEP_SECONDS
