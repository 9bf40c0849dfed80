"""The JSON that the server returns, described for OpenAPI and /docs. Nothing is validated against these."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ulimi.inference.results import Status

ERRORS = {
    400: "A parameter is wrong, and the message names it; or the Host is not one of this server's.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site's page, or Twilio's signature is wrong.",
    404: "No call has that id, or its verdict has expired.",
    408: "The upload stalled.",
    413: "The upload is over --max-upload-mb, or its audio is over --max-audio-seconds.",
    422: "There is no file, or it is not audio that can be read.",
    503: "The server is starting, draining, busy or cut off from its store. Retry-After says when to try again.",
}
_STATUS = (
    "ok: a language is named. uncertain: there is speech, but no language reaches min_probability. "
    "unknown: it is in none of the candidates. no_speech: nobody speaks. error: see message. Route only on ok."
)


def _field(description: str, example: object) -> Any:
    return Field(description=description, examples=[example])


def _occasional(description: str) -> Any:
    """A field that most answers leave out, and so does the example."""
    return Field(description=description)


class _Answer(BaseModel):
    status: Annotated[Status, _field(_STATUS, "ok")]
    language: Annotated[str | None, _field("A BCP 47 code, or the model's own label. Null unless ok.", "fr")]
    name: Annotated[str | None, _field("The language's name in English. Null unless ok.", "French")]
    probability: Annotated[float | None, _field("The chance that the language is right. Null unless ok.", 0.96)]
    speech_seconds: Annotated[float, _field("How much speech the answer rests on.", 3.2)]
    probabilities: Annotated[
        dict[str, float],
        _field(
            "Of each candidate, best first, supposing that the speech is in one of them. "
            "Multiply by 1 - unknown_probability before showing them to a person.",
            {"fr": 0.97, "sw": 0.03},
        ),
    ]
    unknown_probability: Annotated[
        float | None, _field("The chance that it is none of the candidates. Null with no speech.", 0.01)
    ]
    message: Annotated[str | None, _occasional("Only when there is something to explain.")] = None


class Result(_Answer):
    path: Annotated[str, _field("The uploaded file's name.", "call.wav")]
    channel: Annotated[int | None, _field("From 0. Null unless channels hold different talkers.", None)]
    track: Annotated[int | None, _occasional("From 0. Only when the file has several audio tracks.")] = None
    total_speech_seconds: Annotated[
        float | None, _occasional("An estimate of all the speech. Only when just samples of it were heard.")
    ] = None
    mixed: Annotated[
        dict[str, float] | None, _occasional("Each language's share of the speech. Only when there are several.")
    ] = None
    channels: Annotated[
        list[dict[str, Any]] | None, _occasional("A result for each talker or track. Only when there are several.")
    ] = None


class Verdict(_Answer):
    id: Annotated[str, _field("The call's id.", "call-42")]
    final: Annotated[bool, _field("Whether it is settled. Until then it can change.", True)]
    changed: Annotated[bool, _field("Whether it replaces an earlier final verdict, under follow.", False)]
    call_seconds: Annotated[float, _field("How far into the call it was reached.", 4.6)]
    path: Annotated[None, _field("Always null, so that a verdict has every field of a result.", None)]
    channel: Annotated[None, _field("Always null.", None)]


class Segment(BaseModel):
    start: Annotated[float, _field("Seconds, as a player shows them.", 0.42)]
    end: Annotated[float, _field("Seconds.", 7.9)]
    status: Annotated[Literal["ok", "uncertain", "unknown"], _field("As in a result.", "ok")]
    language: Annotated[str | None, _field("Null unless ok.", "fr")]
    probability: Annotated[float, _field("Of the likeliest candidate, named or not.", 0.96)]
    channel: Annotated[int | None, _field("From 0. Null unless channels hold different talkers.", None)]
    track: Annotated[int | None, _field("From 0. Null unless the file has several audio tracks.", None)]


class Language(BaseModel):
    language: Annotated[str, _field("The code or label that results use.", "sw")]
    name: Annotated[str, _field("Its name in English.", "Swahili")]


class Health(BaseModel):
    status: Annotated[Literal["ok"], _field("Always ok.", "ok")]


class Error(BaseModel):
    status: Annotated[Literal["error"], _field("Always error.", "error")]
    message: Annotated[
        str, _field("The cause, and what to do.", "there is no parameter 'langs'. Did you mean 'languages'?")
    ]
