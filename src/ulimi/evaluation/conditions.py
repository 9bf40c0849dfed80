"""The record of what an evaluation measured, so that it can be repeated, and compared with what is served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ulimi import __version__
from ulimi.common.errors import UsageError
from ulimi.corpus.clip import Corpus
from ulimi.decision.candidates import Candidates, split_at_commas
from ulimi.inference.options import Prior
from ulimi.inference.stopping import StoppingRule


@dataclass(frozen=True)
class Conditions:
    """The corpus, the system and the options behind an evaluation's figures."""

    corpus: list[str] = field(default_factory=list)
    """The paths that the corpus was read from. Records in memory have none."""
    fingerprint: str | None = None
    """The model's fingerprint, as `info` and the server show it, or a hash of a score file's scores."""
    effort: str | None = None
    """None for a system that has no efforts to choose from."""
    options: dict[str, Any] = field(default_factory=dict)
    """Keywords of `evaluate`, with the defaults that applied written out."""
    version: str = __version__

    def headlines(self, *, full_paths: bool = True) -> dict[str, str]:
        """Return each condition in words. A page that may be shared gives only the last part of each path."""
        paths = self.corpus if full_paths else [Path(path).absolute().name for path in self.corpus]
        used = {name: value for name, value in self.options.items() if value is not None and value is not False}
        shown = {
            "Corpus": ", ".join(paths),
            "Fingerprint": self.fingerprint,
            "Effort": self.effort,
            "Options": " ".join(_as_typed(name, value) for name, value in used.items()),
            "Ulimi version": self.version,
        }
        return {name: text for name, text in shown.items() if text}


def _as_typed(name: str, value: object) -> str:
    """Return a keyword as the command's option, such as `--prior en=0.6,sw=0.4`."""
    if isinstance(value, Mapping):
        value = [f"{key}={each}" for key, each in value.items()]
    if isinstance(value, list):
        value = ",".join(value)
    option = "--" + name.replace("_", "-")
    return option if value is True else f"{option} {value}"


def check_protocol(seconds: float | None, rule: StoppingRule, *, live: bool) -> None:
    """Refuse an option that would have no effect, since the figures would then be mistaken for its own."""
    if seconds is not None and not seconds > 0:
        raise UsageError(f"seconds is {seconds}. Give a number above 0")
    if seconds is not None and live:
        raise UsageError("--seconds is for files. With --live, give --max-speech")
    if rule != StoppingRule() and not live:
        raise UsageError("--target, --max-speech, --max-silence and --deadline are for calls. Add --live")


def plain_prior(prior: Prior) -> dict[str, float] | list[str] | None:
    """Return a prior as it was given, in a form that can be read twice and written as JSON."""
    if isinstance(prior, Mapping):
        return {label: float(share) for label, share in prior.items()} or None
    return split_at_commas(prior or ()) or None


def shared_options(
    corpus: Corpus, known: Sequence[str], candidates: Candidates, min_probability: float
) -> dict[str, Any]:
    """Return the options that every evaluation records, with languages spelt as in `known`."""
    labels = [known[index] for index in candidates.indices]
    return {
        "languages": labels if len(labels) < len(known) else None,
        "closed_set": candidates.closed,
        "min_probability": min_probability,
        "label_map": corpus.renamed or None,
    }
