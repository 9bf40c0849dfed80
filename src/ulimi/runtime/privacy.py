"""Turns off the telemetry of the libraries that Ulimi uses."""

import os
import sys

_OPT_OUTS = {
    # ONNX Runtime otherwise starts an uploader and stores a device id in the user's cache folder.
    "ORT_DISABLE_TELEMETRY": "1",
    # Hugging Face's client otherwise reports on its environment with each download, as does its Xet back end.
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def disable_telemetry() -> None:
    """Call this just before importing `onnxruntime` or `huggingface_hub`, which read these settings on import.

    Call it where the import is, so that it also runs in helper processes and on a cluster's workers.
    """
    os.environ.update(_OPT_OUTS)
    if hub_settings := sys.modules.get("huggingface_hub.constants"):  # the calling program imported it first
        vars(hub_settings)["HF_HUB_DISABLE_TELEMETRY"] = True
