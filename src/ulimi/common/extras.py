"""The optional extras of pyproject.toml, and what is said of a missing one."""

import logging
from importlib.util import find_spec
from typing import Literal

from ulimi.common.errors import UlimiError

Extra = Literal["cluster", "livekit", "parquet", "phones", "pipecat", "plots", "remote", "serve", "subtitles"]

MODULES: dict[Extra, tuple[str, ...]] = {
    "cluster": ("distributed",),
    "livekit": ("livekit",),
    "parquet": ("pyarrow",),
    "phones": ("pocketsphinx",),
    "pipecat": ("pipecat",),
    "plots": ("matplotlib", "sklearn"),
    "remote": ("fsspec",),
    "serve": ("fastapi", "httpx", "prometheus_client", "python_multipart", "redis", "uvicorn", "websockets"),
    "subtitles": ("pysubs2",),
}


def has_extra(extra: Extra) -> bool:
    """It imports nothing."""
    return all(map(find_spec, MODULES[extra]))


def _needs(extra: Extra, job: str) -> str:
    return f'{job} needs the {extra} extra. In Ulimi\'s folder, run: pip install ".[{extra}]"'


def warn_without_extra(extra: Extra, part: str) -> None:
    """Log the install command, if `part` of a job is being left out for lack of the extra."""
    if not has_extra(extra):
        logging.getLogger("ulimi").warning(_needs(extra, f"Leaving out {part}, which"))


def require_extra(extra: Extra, job: str, error: type[UlimiError] = UlimiError) -> None:
    """Raise `error` with the install command, unless the extra that `job` needs is installed."""
    if not has_extra(extra):
        raise error(_needs(extra, job))
