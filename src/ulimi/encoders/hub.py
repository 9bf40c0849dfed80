"""Requests to the Hugging Face hub. They go through its own client, so its endpoint, token and proxy settings hold."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from ulimi.common.errors import ModelError, UlimiError
from ulimi.encoders.checkpoint import HEADER_LENGTH, WEIGHTS
from ulimi.runtime import cache
from ulimi.runtime.files import can_write
from ulimi.runtime.privacy import disable_telemetry

_LONGEST_HEADER = 100_000_000  # bytes, which is the limit of the safetensors format


@dataclass(frozen=True)
class Repository:
    """A model on the hub, at one commit or, with no revision, at its latest."""

    name: str
    revision: str | None = None

    def __post_init__(self) -> None:
        disable_telemetry()

    def cached(self, file: str) -> Path | None:
        """Where the file is in the user's Hugging Face cache, if it is there. This makes no network call."""
        from huggingface_hub import try_to_load_from_cache

        with self._explaining_failure():
            found = try_to_load_from_cache(self.name, file, revision=self.revision)
        return Path(found) if isinstance(found, str) else None

    def keep(self, file: str) -> Path:
        """Where the file is in the Hugging Face cache, after downloading it if need be."""
        from huggingface_hub import constants, hf_hub_download

        if found := self.cached(file):
            return found
        own_cache = None if can_write(Path(constants.HF_HUB_CACHE)) else cache.folder() / "hub"
        with self._explaining_failure():
            return Path(hf_hub_download(self.name, file, revision=self.revision, cache_dir=own_cache, token=_token()))

    def read(self, file: str) -> bytes:
        """The whole of a small file."""
        with self._get(file) as response:
            return bytes(response.read())

    def weights_size(self) -> int:
        """The size of the whole checkpoint in bytes."""
        with self._get(WEIGHTS) as response:  # the body is not read
            return int(response.headers["Content-Length"])

    def weights_header(self) -> bytes | None:
        """The checkpoint's JSON header, or None from a mirror that serves only whole files."""
        with self._get(WEIGHTS, range(HEADER_LENGTH.size)) as response:
            if response.status_code != HTTPStatus.PARTIAL_CONTENT:
                return None
            (length,) = HEADER_LENGTH.unpack(response.read())
        if length > _LONGEST_HEADER:
            raise ModelError(f"the {WEIGHTS} of {self.name} is not a safetensors file. Name another encoder")
        return b"".join(self.weights_bytes(range(HEADER_LENGTH.size, HEADER_LENGTH.size + length)))

    def weights_bytes(self, wanted: range) -> Iterator[bytes]:
        """A range of the checkpoint, in chunks. A broken request is resumed, as long as each try gets further."""
        while wanted:
            start = wanted.start
            try:
                with self._get(WEIGHTS, wanted) as response:
                    position = start if response.status_code == HTTPStatus.PARTIAL_CONTENT else 0
                    for received in response.iter_bytes():
                        chunk = received[wanted.start - position : wanted.stop - position]
                        position, wanted = position + len(received), wanted[len(chunk) :]
                        yield chunk
                        if not wanted and position > wanted.stop:  # the server is sending the rest of the file
                            break
                    if wanted:
                        raise EOFError
            except ModelError:
                if wanted.start == start:
                    raise

    @contextmanager
    def _get(self, file: str, wanted: range | None = None) -> Iterator[Any]:
        from huggingface_hub import constants, hf_hub_url

        utils = importlib.import_module("huggingface_hub.utils")  # it exports its names lazily, unseen by mypy

        with self._explaining_failure():
            headers = utils.build_hf_headers(token=_token()) | {"Accept-Encoding": "identity"}
            if wanted:
                headers["Range"] = f"bytes={wanted.start}-{wanted.stop - 1}"
            url, timeout = hf_hub_url(self.name, file, revision=self.revision), constants.HF_HUB_DOWNLOAD_TIMEOUT
            # The client waits for a busy hub. It is not to wait for a network that is absent.
            request = utils.http_stream_backoff("GET", url, headers=headers, timeout=timeout, retry_on_exceptions=())
            with request as response:
                utils.hf_raise_for_status(response)
                yield response

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except UlimiError:
            raise
        except Exception as error:  # the hub client raises OSError, ValueError and its HTTP library's own errors
            revision = f" --revision {self.revision}" if self.revision else ""
            raise ModelError(
                f"the encoder {self.name} is not cached and cannot be downloaded ({type(error).__name__}). Check its "
                "name and run again, which resumes a download, or fetch it while connected with `ulimi download` or "
                f"`hf download {self.name}{revision}`. To do without it: the built-in model at --effort fast needs "
                "only Whisper base, and training with --recipe gmm-ubm needs no download"
            ) from error


def _token() -> bool | None:
    """The client's `token` argument. It would fail to look for a token in a home that cannot be read."""
    from huggingface_hub import get_token

    try:
        get_token()
    except OSError:
        return False
    return None
