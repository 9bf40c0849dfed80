import html
import json
from dataclasses import replace

import pytest
from conftest import TEST, pcm
from pydantic import TypeAdapter
from server_helpers import FILE, SWAHILI, new_id, roughly, serving

import ulimi
from ulimi.inference import results
from ulimi.model.summary import Adaptation, ErrorBound, Threshold
from ulimi.server.api import schemas
from ulimi.server.api.parameters import CallParameters, UploadParameters
from ulimi.server.protocols import DIALECTS


def identify(server, query="", **options):
    return server.post(f"/v1/identify?{query}", files=FILE, **options).json()


def test_an_upload_equals_the_library(server, model):
    expected = roughly(model.identify(TEST / "sw/m3/0.opus", languages="sw,en").to_dict() | {"path": "call.opus"})
    assert identify(server, "languages=sw,en") == expected
    assert identify(server, data={"languages": "sw,en", "prior": ""}) == expected
    assert 'ulimi_results_total{source="upload",status="ok"}' in server.get("/metrics").text


def test_repeated_parameters_all_count(server):
    assert identify(server, "languages=sw&languages=en") == identify(server, "languages=sw,en")
    assert identify(server, "languages=sw", data={"languages": "en"}) == identify(server, "languages=sw,en")
    both = identify(server, "prior=en=0.8&prior=fr=0.15")
    assert both == identify(server, "prior=en=0.8,fr=0.15") != identify(server, "prior=fr=0.15")


def test_top_keeps_the_likeliest(server):
    assert list(identify(server, "top=2")["probabilities"]) == list(identify(server)["probabilities"])[:2]


def test_timelines(server):
    (segment,) = server.post("/v1/segment?closed_set=true", files=FILE).json()
    assert (segment["status"], segment["language"]) == ("ok", "sw")
    assert server.post("/v1/segment?format=rttm", files=FILE).text.startswith("SPEAKER call 1 ")


def test_nothing_is_named_under_the_threshold(model):
    with serving(model, min_probability=1, closed_set=True) as server:
        result = identify(server)
        assert (result["status"], result["language"], next(iter(result["probabilities"]))) == ("uncertain", None, "sw")
        assert {each["status"] for each in server.post("/v1/segment", files=FILE).json()} == {"uncertain"}
        assert {each["status"] for each in server.call("/v1/stream", [pcm(SWAHILI), "end"])} == {"uncertain"}
        assert identify(server, "min_probability=0")["language"] == "sw"
        assert server.call("/v1/stream?min_probability=0", [pcm(SWAHILI), "end"])[-1]["language"] == "sw"


@pytest.mark.parametrize(("files", "calls"), [(0, 1), (1, 0)])
def test_an_adapted_models_own_thresholds_hold_unless_one_is_given(model, files, calls):
    bound = ErrorBound(0.05, 0.9, *(Threshold(each, None, None, True, None) for each in (files, calls)))
    summary = replace(model.summary, adaptation=Adaptation(model.languages, {}, 9, 9, "normal", bound=bound))

    def named(query):
        verdict = server.call(f"/v1/stream?{query}", [pcm(SWAHILI), "end"])[-1]
        return [each["status"] == "ok" for each in (identify(server, query), verdict)]

    with serving(ulimi.Model(model.ensemble, summary, model.seen)) as server:
        assert named("") == [files == 0, calls == 0]
        assert named("min_probability=0") == [True, True]


def test_the_servers_languages_are_the_candidates(model):
    with serving(model, languages=["fr", "en"], prior="en=0.7") as server:
        assert server.get("/v1/languages").json() == [
            {"language": "en", "name": "English"},
            {"language": "fr", "name": "French"},
        ]
        assert server.get("/v1/languages?languages=sw").json() == [{"language": "sw", "name": "Swahili"}]
        result = identify(server)
        assert (result["status"], set(result["probabilities"])) == ("unknown", {"en", "fr"})
        assert result["unknown_probability"] > 0.5
        assert identify(server, "languages=sw,fr")["language"] == "sw"
        assert identify(server, "languages=sw,fr&codes=iso639-2")["language"] == "swa"


def test_a_request_can_only_ask_for_an_effort_that_is_warm(model, monkeypatch):
    warmed = []
    monkeypatch.setattr(model, "warm_up", warmed.append)
    with serving(model, effort="normal") as server:
        assert warmed == ["fast", "normal"]
        assert identify(server, "effort=fast")["language"] == "sw"
        assert "Give fast or normal" in identify(server, "effort=best")["message"]
        assert "Give fast or normal" in server.call("/v1/stream?effort=best", [])[-1]["message"]


@pytest.mark.parametrize("query", ["top=0", "min_probability=2", "track=last", "langs=sw", "top=1&top=2", "effort=x"])
def test_a_wrong_parameter_is_named(server, query):
    response = server.post(f"/v1/identify?{query}", files=FILE)
    assert response.status_code == 400
    assert query.split("=")[0] in response.json()["message"]


def test_the_schemas_describe_what_is_sent(server):
    described = server.get("/openapi.json").json()["components"]["schemas"]
    for kind, body in [
        (results.Result, identify(server)),
        (results.Segment, server.post("/v1/segment", files=FILE).json()[0]),
        (schemas.Verdict, server.call(f"/v1/stream?id={new_id()}", [pcm(SWAHILI), "end"])[-1]),
    ]:
        schema = described[kind.__name__]
        assert set(schema["required"]) == body.keys() <= schema["properties"].keys()
        TypeAdapter(kind).validate_json(json.dumps(body), strict=True)


def test_the_reference_has_every_parameter_field_error_and_protocol(server):
    page = html.unescape(server.get("/docs").text)
    for kind in (UploadParameters, CallParameters):
        for name, field in kind.model_fields.items():
            assert f"<code>{name}</code>" in page
            assert field.description in page
    for kind in ("Result", "Verdict", "Segment"):
        for name, field in server.get("/openapi.json").json()["components"]["schemas"][kind]["properties"].items():
            assert f"<code>{name}</code>" in page
            assert field["description"] in page
    assert all(text in page for text in [*schemas.ERRORS.values(), *DIALECTS, "/readyz"])
    parameters = server.get("/openapi.json").json()["paths"]["/v1/identify"]["post"]["parameters"]
    assert {each["name"] for each in parameters} == UploadParameters.model_fields.keys()


@pytest.mark.parametrize("kind", [UploadParameters, CallParameters])
def test_the_references_examples_are_accepted(kind):
    examples = [(name, str(field.examples[0])) for name, field in kind.model_fields.items()]
    assert kind.parse(examples).model_fields_set == kind.model_fields.keys()
