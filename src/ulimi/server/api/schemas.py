"""The JSON that the server returns. OpenAPI and /docs are built from these classes and the library's results."""

from dataclasses import asdict, dataclass, is_dataclass
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from ulimi.inference import results

ERRORS = {
    400: "A parameter is wrong, and the message names it; or the Host is not one of this server's.",
    401: "The token is missing or wrong.",
    403: "The request comes from another site's page, or Twilio's signature is wrong.",
    404: "No call with that id has a verdict, or a final one where that was asked for.",
    408: "The upload stalled.",
    413: "The upload is over --max-upload-mb, or its audio is over --max-audio-seconds.",
    422: "There is no file, or it is not audio that can be read.",
    503: "The server is starting, draining, busy, out of disk or cut off from its store. See Retry-After.",
}


@dataclass(frozen=True, kw_only=True)
class Verdict(results.Verdict):
    """A live call's result so far."""

    id: str
    """The call's id."""
    model: str
    """The fingerprint of the model that took the call."""


@dataclass(frozen=True)
class Correction:
    """The answer to a correction."""

    id: str
    """The call's id."""
    language: str
    """The language, as it is recorded."""
    kept: bool
    """Whether --collect had kept the call's speech, which now has that label."""


@dataclass(frozen=True)
class Language:
    """One of the candidates."""

    language: str
    """The code or label that results use."""
    name: str
    """The language's name in English."""


@dataclass(frozen=True)
class Health:
    """The answer to a probe that succeeds."""

    status: Literal["ok"] = "ok"
    """It is always ok."""


@dataclass(frozen=True, kw_only=True)
class Error:
    """The answer to a request that fails."""

    status: Literal["error"] = "error"
    """It is always error."""
    message: str
    """The cause, and what to do."""


def _properties(kind: Any) -> dict[str, Any]:
    """Return the schema of each field of a dataclass."""
    return TypeAdapter(list[kind]).json_schema()["$defs"][kind.__name__]["properties"]


def _describe(example: Any) -> None:
    """Have pydantic describe the class of `example` by its fields' docstrings, and show this instance of it."""
    kind = type(example)
    body = example.to_dict() if isinstance(example, results.Result) else asdict(example)
    # Pydantic reads no docstring of an inherited field.
    inherited = _properties(kind.__base__) if is_dataclass(kind.__base__) else {}
    descriptions = {name: {"description": field.get("description", "")} for name, field in inherited.items()}

    def complete(schema: dict[str, Any]) -> None:
        properties = {name: descriptions.get(name, {}) | field for name, field in schema["properties"].items()}
        for name, value in body.items():
            properties[name]["examples"] = [value]
        schema.update(properties=properties, required=list(body))

    with_config(ConfigDict(use_attribute_docstrings=True, json_schema_extra=complete))(kind)


_FRENCH: dict[str, Any] = {
    "status": "ok",
    "language": "fr",
    "name": "French",
    "probability": 0.96,
    "speech_seconds": 3.2,
    "probabilities": {"fr": 0.96, "sw": 0.03},
    "unknown_probability": 0.01,
}
# Each example holds just the fields that are always sent. A class comes after its parent.
_describe(results.Result(**_FRENCH, path="call.wav"))
_describe(results.Verdict(**_FRENCH))
_describe(Verdict(**_FRENCH, id="call-42", model="3fa9c1d27b40", final=True, call_seconds=4.6))
_describe(results.Segment(start=0.42, end=7.9, language="fr", probability=0.96, channel=None))
_describe(Correction("call-42", "sw", kept=True))
_describe(Language("sw", "Swahili"))
_describe(Health())
_describe(Error(message="there is no parameter 'langs'. Did you mean 'languages'?"))
