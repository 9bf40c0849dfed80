"""A trained recipe, and everything that it can be asked."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from importlib import resources
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from pydantic import TypeAdapter

from ulimi.audio.decode import open_audio
from ulimi.audio.raw import Encoding
from ulimi.audio.sources import Source, source_name
from ulimi.common.arrays import Floats, nest, unnest
from ulimi.common.codes import check_accepted, fallback_code, is_accepted, written_as
from ulimi.common.effort import DEFAULT_EFFORT, Effort, check_effort
from ulimi.common.errors import UsageError
from ulimi.common.settings import validate
from ulimi.corpus.hashes import Seen
from ulimi.corpus.index import index_clips
from ulimi.corpus.reading import CorpusSource, LabelMap, read_corpus
from ulimi.corpus.spans import Spans, read_spans
from ulimi.decision.candidates import Candidates
from ulimi.encoders.extractors import fetch_encoders
from ulimi.evaluation.conditions import Conditions, check_protocol, plain_prior, shared_options
from ulimi.evaluation.figures import Evaluation
from ulimi.evaluation.replay import replay_calls
from ulimi.evaluation.sample import clips_to_test
from ulimi.evaluation.trials import run_trials
from ulimi.inference.embedding import Embedder
from ulimi.inference.ensemble import Ensemble
from ulimi.inference.live.stream import Stream
from ulimi.inference.options import (
    DEFAULT_MIN_PROBABILITY,
    Listen,
    RecognitionKeywords,
    RecognitionOptions,
    Track,
    check_listen,
)
from ulimi.inference.recognizer import Recognizer
from ulimi.inference.recordings import timeline
from ulimi.inference.recordings.batch import recordings, recordings_and_rows
from ulimi.inference.recordings.identify import identify_channels, identify_or_report, main_side
from ulimi.inference.results import Result, Segment, Timeline
from ulimi.inference.stopping import StoppingRule
from ulimi.model import file as modelfile
from ulimi.model.summary import Summary
from ulimi.recipes import Recipe
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.cores import using_a_core
from ulimi.runtime.executor import map_lazily, open_executor

_FINGERPRINT_DIGITS = 12


class Model:
    """Get one from `ulimi.train`, `ulimi.add` or `ulimi.load`. Many threads may share it.

    Wherever `**options` appears, it takes the fields of `RecognitionOptions`, such as `languages` and `effort`.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        summary: Summary,
        seen: Seen,
        notes: Sequence[str] = (),
        effort: Effort = DEFAULT_EFFORT,
    ) -> None:
        self.ensemble, self.summary, self.seen, self.effort = ensemble, summary, seen, effort
        self.notes = list(notes)
        """What training had to say about the corpus. They name files, so they are not saved."""
        self._embedders: dict[int, Embedder] = {}

    @property
    def languages(self) -> list[str]:
        """The labels that it can give."""
        return list(self.summary.adaptation.languages if self.summary.adaptation else self.summary.languages)

    def general(self) -> "Model":
        """The model that `adapt` made this one from, or else this one."""
        if self.ensemble.site is None:
            return self
        languages = dict(itertools.islice(self.summary.languages.items(), self.ensemble.site.relatives.shape[1]))
        summary = replace(self.summary, languages=languages, adaptation=None)
        return Model(replace(self.ensemble, site=None), summary, self.seen, effort=self.effort)

    @property
    def recipe(self) -> Recipe:
        return self.ensemble.recipe

    @property
    def device(self) -> str:
        return self.ensemble.device

    @functools.cached_property
    def fingerprint(self) -> str:
        """A short name that differs between models which would give different answers."""
        about = {"languages": self.languages, "thresholds": [self._min_probability(live) for live in (False, True)]}
        return modelfile.checksum(about, self.ensemble.to_arrays())[:_FINGERPRINT_DIGITS]

    def _min_probability(self, live: bool) -> float:
        if adaptation := self.summary.adaptation:
            return adaptation.min_probability(live=live)
        return DEFAULT_MIN_PROBABILITY if self.recipe.min_probability is None else self.recipe.min_probability

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model's one file, which replaces an older model at `path` and nothing else."""
        about = {
            "recipe": self.recipe.model_dump(mode="json"),
            "languages": list(self.summary.languages),
            "training": asdict(self.summary),
            "salt": self.seen.salt,
        }
        modelfile.write(Path(path), about, self.ensemble.to_arrays() | nest("seen", dict(self.seen.sealed().hashes)))

    def info(self) -> dict[str, Any]:
        """What `ulimi info` prints."""
        about = {"format_version": modelfile.FORMAT_VERSION, "fingerprint": self.fingerprint}
        return about | {"recipe": self.recipe.model_dump(mode="json"), **asdict(self.summary)}

    def recognizer(self, *, live: bool = False, **options: Unpack[RecognitionKeywords]) -> Recognizer:
        """The object under every call below, for files or for `live` calls. A wrong option fails here."""
        chosen, known = RecognitionOptions(**options), self.languages
        if live and chosen.fallback is not None:
            raise UsageError("a fallback is for recordings. In a call, choose one where the verdict has no language")
        languages = chosen.languages
        if languages is None and chosen.codes == "whisper":
            languages = [label for label in known if is_accepted(label, chosen.codes)] or known
        candidates = Candidates.choose(known, languages, chosen.prior, chosen.closed_set, chosen.region)
        labels = tuple(known[index] for index in candidates.indices)
        check_accepted(labels, chosen.codes)
        fallback = None if chosen.fallback is None else fallback_code(chosen.fallback, known, chosen.codes)
        names = tuple(self.summary.languages[label].name for label in labels)
        stages, codes = self._stages(chosen.effort), tuple(written_as(label, chosen.codes) for label in labels)
        min_probability = self._min_probability(live) if chosen.min_probability is None else chosen.min_probability
        return Recognizer(
            self.ensemble, candidates, labels, names, min_probability, stages, codes, chosen.shortest_turn, fallback
        )

    def embedder(self, effort: Effort | None = None) -> Embedder:
        """The object under `embed`."""
        if (stage := self._stages(effort)[-1]) not in self._embedders:
            self._embedders[stage] = Embedder(self.ensemble, stage)
        return self._embedders[stage]

    def _stages(self, effort: Effort | None) -> tuple[int, ...]:
        check_effort(effort)
        return self.recipe.stages(effort or self.effort)

    def download(self, effort: Effort | None = None) -> None:
        """Fetch and build every encoder that the effort needs. Each call below does this before its work."""
        fetch_encoders(self.ensemble.encoders(self._stages(effort)[-1]))

    def warm_up(self, effort: Effort | None = None) -> None:
        """Also load those encoders now, and not at the first speech that needs each."""
        for encoder in self.ensemble.encoders(self._stages(effort)[-1]):
            encoder.open(self.device)

    def _ready(self, *, live: bool = False, **options: Unpack[RecognitionKeywords]) -> Recognizer:
        """A recognizer that no download will interrupt."""
        recognizer = self.recognizer(live=live, **options)
        self.download(options.get("effort"))
        return recognizer

    def identify(
        self,
        audio: Source,
        rate: int | None = None,
        *,
        track: Track = "default",
        channel: int | None = None,
        listen: Listen = None,
        **options: Unpack[RecognitionKeywords],
    ) -> Result:
        """The language of a path, bytes, a binary file object, a dataset's audio cell, or samples with their `rate`.

        Where channels hold different talkers, this is the one on `channel`, or else the one with the most speech,
        whose `channels` has all.
        A long recording is sampled until the answer is sure. `listen` is the seconds of speech to sample, or "all".
        """
        check_listen(listen)
        recognizer = self._ready(**options)
        with one_blas_thread(), using_a_core():  # as in a batch, so that the number of cores changes no digit
            return main_side(identify_channels(recognizer, audio, rate, track=track, listen=listen, channel=channel))

    def identify_all(
        self,
        sources: Source | Iterable[Source],
        rate: int | None = None,
        *,
        track: Track = "default",
        channel: int | None = None,
        listen: Listen = None,
        allow_addresses: bool = False,
        skip: Iterable[str] = (),
        jobs: int | None = None,
        scheduler: str | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> Iterator[Result]:
        """Results for recordings, folders, shards and lists as they come, in order, less the paths in `skip`.

        A bad file gets an error. So does a list with an address such as `s3://calls/a.wav`, unless `allow_addresses`.
        """
        check_listen(listen)
        recognizer = self.recognizer(**options) if scheduler else self._ready(**options)  # workers fetch their own
        work = functools.partial(identify_or_report, recognizer, rate, track, listen, channel, Path.cwd())
        wanted = recordings_and_rows(sources, skip, allow_addresses=allow_addresses)
        return (result for found in map_lazily(work, wanted, jobs, scheduler, self.device) for result in found)

    def segment(
        self,
        audio: Source,
        rate: int | None = None,
        *,
        track: Track = "default",
        channel: int | None = None,
        spans: Spans | None = None,
        jobs: int | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> list[Segment]:
        """Which language is spoken when, on each channel. The number of `jobs` changes only the time it takes.

        With `spans`, it gives one segment for each of those, in their order. They are an SRT, WebVTT, RTTM or JSON
        file, or (start, end) pairs in seconds, or a transcriber's own segments.
        """
        given = None if spans is None else read_spans(spans, source_name(audio))
        recognizer = self._ready(**options)
        return timeline.segment(recognizer, audio, rate, track=track, jobs=jobs, channel=channel, spans=given)

    def segment_all(
        self,
        sources: Source | Iterable[Source],
        rate: int | None = None,
        *,
        track: Track = "default",
        channel: int | None = None,
        skip: Iterable[str] = (),
        jobs: int | None = None,
        scheduler: str | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> Iterator[Timeline]:
        """A timeline for each recording in some files, folders and shards, in order, less the paths in `skip`.

        A bad file's timeline has an `error`.
        """
        recognizer = self.recognizer(**options) if scheduler else self._ready(**options)
        wanted = recordings(sources, skip)
        opening = list(itertools.islice(wanted, 2))
        is_alone = len(opening) == 1 and not scheduler  # then the cores share its speech, and otherwise the files
        work = functools.partial(
            timeline.segment_or_report, recognizer, rate, track, channel, jobs if is_alone else 1, Path.cwd()
        )
        if is_alone:
            return map(work, opening)
        return map_lazily(work, itertools.chain(opening, wanted), jobs, scheduler, self.device)

    def embed(
        self, audio: Source, rate: int | None = None, *, channel: int | None = None, effort: Effort | None = None
    ) -> Floats | None:
        """A float32 vector of length one for one talker's speech, or None if there is none.

        Of a call's sides it takes `channel`, or else the one with the most speech. `ulimi.embed` gives every side.
        Recordings in one language have a high cosine. Only vectors of one model and one effort can be compared.
        """
        self.download(effort)
        with open_audio(audio, rate) as opened:
            return self.embedder(effort).embed(opened, channel)

    def stream(
        self,
        rate: int = 8000,
        *,
        encoding: Encoding = "s16le",
        target: float = StoppingRule.target,
        max_speech: float = StoppingRule.max_speech,
        deadline: float = StoppingRule.deadline,
        max_silence: float = StoppingRule.max_silence,
        follow: bool = False,
        **options: Unpack[RecognitionKeywords],
    ) -> Stream:
        """A `Stream` for one side of a call. With `follow` it carries on after its verdict, and reports changes."""
        rule = StoppingRule(target, max_speech, deadline, max_silence)
        return Stream(self._ready(live=True, **options), rate, encoding, rule, follow)

    def evaluate(
        self,
        corpus: CorpusSource,
        *,
        seconds: float | None = None,
        live: bool = False,
        target: float = StoppingRule.target,
        max_speech: float = StoppingRule.max_speech,
        deadline: float = StoppingRule.deadline,
        max_silence: float = StoppingRule.max_silence,
        include_seen: bool = False,
        label_map: LabelMap = None,
        jobs: int | None = None,
        **options: Unpack[RecognitionKeywords],
    ) -> Evaluation:
        """Measure the model on a labelled corpus, or on the first `seconds` of each clip's speech.

        With `live`, each clip is replayed as a call, which ends by the same keywords as `stream` takes.
        """
        rule = StoppingRule(target, max_speech, deadline, max_silence)
        check_protocol(seconds, rule, live=live)
        options["prior"] = plain_prior(options.get("prior"))
        recognizer = self._ready(live=live, **options)
        read = read_corpus(corpus, label_map, split="test", known=self.languages)
        clips, notes = clips_to_test(read)
        with open_executor(jobs, device=self.device) as executor:
            work = recognizer, index_clips(clips, self.recipe.speech, executor), executor, self.seen
            trials = replay_calls(*work, rule) if live else run_trials(*work, seconds)
        used = shared_options(read, self.languages, recognizer.candidates, recognizer.min_probability)
        used |= {"seconds": seconds, "include_seen": include_seen, "live": live, **(vars(rule) if live else {})}
        used |= {name: value for name, value in options.items() if name not in (*used, "effort")}
        effort = (options.get("effort") or self.effort) if self.recipe.efforts else None
        evaluation = Evaluation(
            recognizer.labels,
            trials,
            include_seen=include_seen,
            min_probability=recognizer.min_probability,
            log_priors=recognizer.candidates.log_priors,
            conditions=Conditions([*map(str, read.paths)], self.fingerprint, effort, used),
        )
        evaluation.notes += [*notes, *self.seen.notes()]
        return evaluation


def load(path: str | os.PathLike[str] | None = None, *, device: str = "cpu", effort: Effort | None = None) -> Model:
    """Open a model file or, with no path, the built-in model.

    `device` is where its encoders run, and `effort` is the default of its calls.
    """
    check_effort(effort)
    file = Path(str(resources.files("ulimi") / "assets" / "builtin.ulimi") if path is None else path)
    about, arrays = modelfile.read(file)
    try:
        training = about["training"]
        ordered = {label: training["languages"][label] for label in about["languages"]}
        summary = TypeAdapter(Summary).validate_python(training | {"languages": ordered})
        ensemble = Ensemble.from_arrays(validate(Recipe, about["recipe"], str(file)), arrays, device)
        seen = Seen(TypeAdapter(str).validate_python(about["salt"]), unnest("seen", arrays))
        own_effort = summary.adaptation.effort if summary.adaptation else DEFAULT_EFFORT
        model = Model(ensemble, summary, seen, effort=effort or own_effort)
        logs = model.recognizer().ensemble.score_dummy_input()
        has_flat_hashes = all(hashes.ndim == 1 for hashes in seen.hashes.values())
        if logs.shape != (len(model.languages),) or not np.isfinite(logs).all() or not has_flat_hashes:
            raise modelfile.damaged(file)
    except (KeyError, TypeError, ValueError, IndexError, ZeroDivisionError) as error:
        raise modelfile.damaged(file) from error
    return model


def download(effort: Effort | None = None, model: Model | str | os.PathLike[str] | None = None) -> None:
    """Fetch and build the encoders that a model needs at `effort`, so that it then runs with no network."""
    (model if isinstance(model, Model) else load(model)).download(effort)


@functools.cache
def _built_in() -> Model:
    return load()


def identify(
    audio: Source,
    rate: int | None = None,
    *,
    track: Track = "default",
    channel: int | None = None,
    listen: Listen = None,
    **options: Unpack[RecognitionKeywords],
) -> Result:
    """`Model.identify` with the built-in model."""
    return _built_in().identify(audio, rate, track=track, channel=channel, listen=listen, **options)
