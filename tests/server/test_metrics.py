import re

import pytest
from conftest import ROOT, pcm
from prometheus_client.parser import text_string_to_metric_families
from server_helpers import FILE, SWAHILI, serving


def test_languages_confidence_and_corrections_are_counted_for_the_model(model):
    with serving(model) as server:
        results = [
            server.call("/v1/stream?id=named&codes=iso639-2", [pcm(SWAHILI), "end"])[-1],
            server.call("/v1/stream?id=unnamed&min_probability=1", [pcm(SWAHILI), "end"])[-1],
            server.post("/v1/identify", files=FILE).json(),
        ]
        server.call("/v1/stream", ["end"])  # with no speech, it has no confidence
        for call_id, language in [("named", "Swahili"), ("named", "fr"), ("named", "en"), ("unnamed", "sw")]:
            assert server.post(f"/v1/calls/{call_id}/correction?language={language}").json()["kept"] is False
        text = server.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def values(name, label):
        found = [each for each in samples if each.name == name and each.labels["model"] == model.fingerprint]
        return {each.labels[label]: each.value for each in found}

    assert values("ulimi_languages_total", "language") == {"sw": 2}
    assert values("ulimi_corrections_total", "verdict") == {"right": 1, "wrong": 2, "unnamed": 1}
    best = [max(each["probabilities"].values()) for each in results]
    assert values("ulimi_confidence_sum", "model") == {model.fingerprint: pytest.approx(sum(best))}
    buckets = values("ulimi_confidence_bucket", "le")
    assert (buckets["0.9"], buckets["+Inf"]) == (sum(each <= 0.9 for each in best), 3)
    assert set(re.findall(r"ulimi_\w+", (ROOT / "deploy/alerts.yaml").read_text())) <= {each.name for each in samples}
