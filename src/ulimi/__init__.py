"""Ulimi tells which language is being spoken. Start with `identify`, `train` and `load`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ulimi.corpus.layouts import read_corpus as read_corpus
    from ulimi.corpus.prepare import prepare as prepare
    from ulimi.errors import UlimiError as UlimiError
    from ulimi.evaluation import Evaluation as Evaluation
    from ulimi.exporting import export_features as export_features
    from ulimi.model import Model as Model
    from ulimi.model import identify as identify
    from ulimi.model import load as load
    from ulimi.recipes import load_recipe as load_recipe
    from ulimi.recipes import recipe_names as recipe_names
    from ulimi.results import Result as Result
    from ulimi.results import Segment as Segment
    from ulimi.results import Verdict as Verdict
    from ulimi.runtime.progress import show_progress as show_progress
    from ulimi.stats import GMM as GMM
    from ulimi.stats import HMM as HMM
    from ulimi.stats import MAP as MAP
    from ulimi.streaming import Stream as Stream
    from ulimi.studies.audit import audit as audit
    from ulimi.studies.experiment import experiment as experiment
    from ulimi.studies.report import report as report
    from ulimi.training import add as add
    from ulimi.training import train as train

__version__ = "0.1.0"

# Each name is imported when it is first used, so that `ulimi --help` does not wait for NumPy.
_HOMES = {
    "corpus.layouts": "read_corpus",
    "corpus.prepare": "prepare",
    "errors": "UlimiError",
    "evaluation": "Evaluation",
    "exporting": "export_features",
    "model": "Model identify load",
    "recipes": "load_recipe recipe_names",
    "results": "Result Segment Verdict",
    "runtime.progress": "show_progress",
    "stats": "GMM HMM MAP",
    "streaming": "Stream",
    "studies.audit": "audit",
    "studies.experiment": "experiment",
    "studies.report": "report",
    "training": "add train",
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'ulimi' has no attribute {name!r}")
    return getattr(importlib.import_module(f"ulimi.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
