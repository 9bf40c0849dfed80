"""The API's reference: each route's entry in OpenAPI, and the page at /docs that is made from them."""

import inspect
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ulimi.server.api import schemas
from ulimi.server.api.parameters import CallParameters, Parameters, UploadParameters
from ulimi.server.protocols import DIALECTS
from ulimi.server.service import Service

Schema = Mapping[str, Any]
_FILE_SCHEMA = {
    "type": "object",
    "required": ["file"],
    "properties": {"file": {"type": "string", "format": "binary", "description": "The recording."}},
}


def operation(
    response: object, parameters: type[Parameters] | None = None, errors: Sequence[int] = ()
) -> dict[str, Any]:
    """Return the keywords with which FastAPI describes a route that reads its own parameters."""
    extra: dict[str, Any] = {"parameters": _query_parameters(parameters)} if parameters else {}
    if parameters is UploadParameters:
        extra["requestBody"] = {"required": True, "content": {"multipart/form-data": {"schema": _FILE_SCHEMA}}}
    responses: dict[int | str, Any] = {
        code: {"model": schemas.Error, "description": schemas.ERRORS[code]} for code in errors
    }
    # Without a default, FastAPI lists a 422 in a shape of its own, which this server never sends.
    responses["default"] = {"model": schemas.Error, "description": "Any other error."}
    return {"response_model": response, "responses": responses, "openapi_extra": extra}


def _query_parameters(parameters: type[Parameters]) -> list[dict[str, Any]]:
    return [
        {"name": name, "in": "query", "description": schema["description"], "schema": schema}
        for name, schema in parameters.model_json_schema()["properties"].items()
    ]


def _type_name(schema: Schema) -> str:
    if "anyOf" in schema:
        return " or ".join(_type_name(each) for each in schema["anyOf"] if each.get("type") != "null")
    return ", ".join(schema["enum"]) if "enum" in schema else schema["type"]


def _example(schema: Schema) -> dict[str, Any]:
    return {name: schema["properties"][name]["examples"][0] for name in schema["required"]}


def _as_parameter(value: object) -> str:
    """Return a value as a query string spells it."""
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def render_reference(openapi: Schema, service: Service) -> str:
    """Return the page at /docs, with this server's defaults."""
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    templates.filters.update(type_name=_type_name, example=_example, as_parameter=_as_parameter, json=json.dumps)
    defaults = {
        "min_probability": "the model's",
        **service.config.recognition_keywords,
        **vars(service.config.stopping),
    }
    defaults["effort"] = service.effort
    return templates.get_template("reference.html").render(
        openapi,
        defaults=defaults | dict.fromkeys(("languages", "prior"), "the server's"),  # this page needs no token
        models=openapi["components"]["schemas"],
        call_parameters=_query_parameters(CallParameters),
        dialects=[(path, inspect.getdoc(dialect), dialect.example) for path, dialect in DIALECTS.items()],
        errors=schemas.ERRORS,
    )
