import tempfile
from pathlib import Path

import pytest
from server_helpers import serving


@pytest.fixture(scope="module")
def server(model):
    with serving(model, max_upload_mb=2, max_audio_seconds=100) as client:
        yield client


@pytest.fixture
def redis_socket():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths can be too long for a socket
        yield Path(folder, "redis.sock")
