import warnings

import pytest

from ulimi.common.errors import ModelError
from ulimi.encoders.base import GraphSettings
from ulimi.encoders.store import find_revision, open_encoder


def test_a_gpu_that_does_not_start_is_not_passed_over(whisper_folder, monkeypatch):
    """ONNX Runtime lists a provider whose libraries are missing, then runs on the processor."""
    monkeypatch.setattr(
        "onnxruntime.get_available_providers", lambda: ["CUDAExecutionProvider", "CPUExecutionProvider"]
    )
    with pytest.raises(ModelError, match="cannot start cuda"), warnings.catch_warnings(action="ignore"):
        open_encoder(str(whisper_folder), find_revision(str(whisper_folder)), GraphSettings(), "cuda")
