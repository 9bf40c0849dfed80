"""Prometheus metrics, summed over the server's processes."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ulimi.common.languages import code_of
from ulimi.server.process.state import SharedState

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where it is set when a process starts, the Prometheus client keeps that process's counts in the folder it names."""
_PROBABILITY_BUCKETS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class _CurrentState(Collector):
    """Reports the model in use and the open calls, which are read when asked for and not counted."""

    def __init__(self, state: SharedState, fingerprint: Callable[[], str]) -> None:
        self._state, self._fingerprint = state, fingerprint

    def collect(self) -> Iterator[Metric]:
        yield InfoMetricFamily("ulimi_model", "The model that takes new calls.", {"model": self._fingerprint()})
        yield GaugeMetricFamily("ulimi_open_streams", "Calls that are open.", self._state.open_calls)


class Metrics:
    """One process's counters. `fingerprint` returns the fingerprint of the model in use."""

    def __init__(self, state: SharedState, fingerprint: Callable[[], str]) -> None:
        self._registry = own = CollectorRegistry()
        self._results = Counter("ulimi_results", "Final results.", ["source", "status"], registry=own)
        self._languages = Counter("ulimi_languages", "Languages named.", ["model", "language"], registry=own)
        self._confidence = Histogram(
            "ulimi_confidence", "The best probability.", ["model"], buckets=_PROBABILITY_BUCKETS, registry=own
        )
        self.corrections = Counter("ulimi_corrections", "Corrections posted.", ["model", "verdict"], registry=own)
        self.failures = Counter("ulimi_failures", "Refused work, lost webhooks and saves.", ["kind"], registry=own)
        self.work = Histogram("ulimi_work_seconds", "Waiting and working on audio.", ["source"], registry=own)
        if FOLDER_VARIABLE in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(_CurrentState(state, fingerprint))

    def count_result(self, source: str, model: str, body: dict[str, Any]) -> None:
        """Count a final result, given as JSON. `source` is a protocol or "upload", and `model` is a fingerprint."""
        self._results.labels(source, body["status"]).inc()
        if body["probabilities"]:
            self._confidence.labels(model).observe(max(body["probabilities"].values()))
        if language := body["language"]:
            self._languages.labels(model, code_of(language) or language).inc()  # whichever `codes` were asked for

    def render(self) -> bytes:
        return generate_latest(self._registry)
