"""The parameters that a request or a call can give. Each one that is left out is the server's own option."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, Self, cast

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError

from ulimi.audio.raw import Encoding
from ulimi.audio.resample import PHONE_RATE
from ulimi.audio.samples import MAX_RATE, MIN_RATE
from ulimi.common.codes import Codes
from ulimi.common.effort import Effort
from ulimi.common.errors import UsageError
from ulimi.common.settings import suggest
from ulimi.inference.options import MIN_LISTEN_SECONDS, SHORTEST_TURN_LIMITS, RecognitionKeywords, RecognitionOptions
from ulimi.inference.results import Result
from ulimi.inference.stopping import StoppingRule
from ulimi.server.service import Service

_REPEATABLE = ("languages", "prior")
_LEAST_TURN, _MOST_TURN = SHORTEST_TURN_LIMITS
_OTHER_NAMES = {"sample-rate": "rate"}  # Exotel's


def _parameter(description: str, example: object, **limits: Any) -> Any:
    return Field(description=description, examples=[example], **limits)


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, items: Iterable[tuple[str, str]], *, ignore_unknown: bool = False) -> Self:
        """Read the pairs of a query string or a form. An empty value counts as none. Errors name the parameter."""
        values: dict[str, Any] = {}
        for given_name, value in items:
            name = _OTHER_NAMES.get(given_name, given_name)
            if name not in cls.model_fields:
                if ignore_unknown:
                    continue
                raise UsageError(f"there is no parameter {name!r:.40}. {suggest(name, cls.model_fields)}")
            if value and name in _REPEATABLE:
                values.setdefault(name, []).append(value)
            elif value and values.setdefault(name, value) != value:
                raise UsageError(f"the parameter {name} is given twice, with different values. Give it once")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            reasons = " or ".join(each["msg"] for each in error.errors() if each["loc"][0] == name)
            reasons = reasons.replace("Input should", "It should", 1).replace("Input should ", "")
            raise UsageError(f"the parameter {name} is {values[name]!r:.40}. {reasons}") from None

    def _given(self, options: Any) -> dict[str, Any]:
        """Return the parameters that were given and are fields of the dataclass `options`."""
        return self.model_dump(include={each.name for each in fields(options)}, exclude_none=True)


class LookupParameters(Parameters):
    final: Annotated[bool, _parameter("Answer 404 unless the verdict is final. Give it to route a call.", True)] = False


class CorrectionParameters(Parameters):
    language: Annotated[str | None, _parameter("The language that the caller spoke, as a code or a name.", "sw")] = None


class CandidateParameters(Parameters):
    languages: Annotated[
        list[str] | None,
        _parameter("The only candidates, as codes or names; other speech is unknown. It can be repeated.", "sw,en"),
    ] = None

    def recognition_options(self, service: Service) -> RecognitionKeywords:
        """Return the options that the request or else the operator gave. The model's own defaults fill in the rest."""
        own = service.config.recognition_keywords
        if self.languages:
            own.pop("prior", None)  # it is for the server's own languages
        options = own | {"effort": service.effort} | self._given(RecognitionOptions)
        if options["effort"] not in service.efforts:
            raise UsageError(
                f"the parameter effort is {options['effort']!r}, which this server has not loaded. "
                f"Give {' or '.join(service.efforts)}, or start the server with that --effort"
            )
        return cast(RecognitionKeywords, options)


class RecognitionParameters(CandidateParameters):
    prior: Annotated[
        list[str] | None,
        _parameter("Languages' shares of the calls; the others divide the rest. It can be repeated.", "en=0.6"),
    ] = None
    region: Annotated[
        str | None, _parameter("A country's ISO 3166 code. Its languages are likelier.", "ZA", max_length=2)
    ] = None
    closed_set: Annotated[
        bool | None, _parameter("The speech is sure to be in a candidate, so it is never unknown.", True)
    ] = None
    min_probability: Annotated[
        float | None, _parameter("Below this the status is uncertain. 0 always guesses.", 0.8, ge=0, le=1)
    ] = None
    effort: Annotated[
        Effort | None, _parameter("How much the built-in model computes: the server's effort, or less.", "fast")
    ] = None
    codes: Annotated[Codes | None, _parameter("How languages are written in results.", "iso639-3")] = None
    top: Annotated[
        int | None, _parameter("Keep this many entries of a result's probabilities. Without it, all.", 3, ge=1)
    ] = None

    def result_body(self, result: Result) -> dict[str, Any]:
        """Return a result as JSON, cut to `top`."""
        body = result.to_dict() | {"probabilities": dict(itertools.islice(result.probabilities.items(), self.top))}
        return body | ({"channels": [self.result_body(side) for side in result.channels]} if result.channels else {})


class UploadParameters(RecognitionParameters):
    track: Annotated[
        Literal["default", "all"] | NonNegativeInt,
        _parameter("Which audio track of a container: the default one, all, or a number from 0.", "all"),
    ] = "default"
    channel: Annotated[
        int | None, _parameter("Hear this channel alone, counted from 0. Without it, each talker's.", 0, ge=0)
    ] = None
    fallback: Annotated[
        str | None, _parameter("The language to give where none is named. The status still says why.", "en")
    ] = None
    shortest_turn: Annotated[
        float | None,
        _parameter("The briefest change of language to look for, in seconds.", 3, ge=_LEAST_TURN, le=_MOST_TURN),
    ] = None
    listen: Annotated[
        Literal["all"] | Annotated[float, Field(ge=MIN_LISTEN_SECONDS)] | None,
        _parameter("Seconds of a long file's speech that /v1/identify samples, or all. Without it, until sure.", 60),
    ] = None
    format: Annotated[
        Literal["json", "rttm", "audacity", "vtt", "srt"], _parameter("How /v1/segment writes its timeline.", "rttm")
    ] = "json"


class CallParameters(RecognitionParameters):
    id: Annotated[
        str | None,
        _parameter("Names the call in place of the protocol's own id. No two calls can have the same.", "call-42"),
    ] = None
    rate: Annotated[
        int, _parameter("Samples a second, where the protocol does not say.", 16000, ge=MIN_RATE, le=MAX_RATE)
    ] = PHONE_RATE
    encoding: Annotated[Encoding, _parameter("The samples' coding, where the protocol does not say.", "mulaw")] = (
        "s16le"
    )
    target: Annotated[float | None, _parameter("The verdict is final at this probability.", 0.95, gt=0, le=1)] = None
    max_speech: Annotated[float | None, _parameter("It is final after this many seconds of speech.", 6, gt=0)] = None
    max_silence: Annotated[
        float | None, _parameter("It is final when speech is followed by this many seconds of quiet.", 2, gt=0)
    ] = None
    deadline: Annotated[
        float | None, _parameter("It is final after this many seconds of the call, ringing included.", 30, gt=0)
    ] = None
    follow: Annotated[bool, _parameter("Go on after the final verdict, and report a change of language.", True)] = False

    def updated(self, values: Mapping[str, object]) -> Self:
        """Return a copy with a start message's parameters in place. The application's own keys are ignored."""
        pairs = [(name, str(value)) for name, value in values.items() if value is not None]
        new = self.parse(pairs, ignore_unknown=True)
        return self.model_copy(update=new.model_dump(exclude_unset=True))

    def stopping_rule(self, service: Service) -> StoppingRule:
        return replace(service.config.stopping, **self._given(StoppingRule))
