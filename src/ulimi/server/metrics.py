"""Prometheus metrics, summed over the server's processes."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from ulimi.server.process.state import SharedState

FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Where it is set when a process starts, the Prometheus client keeps that process's counts in the folder it names."""


class _OpenCalls(Collector):
    def __init__(self, state: SharedState) -> None:
        self._state = state

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("ulimi_open_streams", "Calls that are open.", self._state.open_calls)


class Metrics:
    def __init__(self, state: SharedState) -> None:
        self._registry = own = CollectorRegistry()
        self.results = Counter("ulimi_results", "Final results.", ["source", "status"], registry=own)
        self.failures = Counter("ulimi_failures", "Refused work, lost webhooks and saves.", ["kind"], registry=own)
        self.work = Histogram("ulimi_work_seconds", "Waiting and working on audio.", ["source"], registry=own)
        if FOLDER_VARIABLE in os.environ:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
        self._registry.register(_OpenCalls(state))

    def render(self) -> bytes:
        return generate_latest(self._registry)
