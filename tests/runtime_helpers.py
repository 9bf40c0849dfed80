"""Work for helper processes, which must be able to import it."""

import os
import sys
import time

import pytest

import ulimi
from ulimi.runtime.executor import core_count

two_cores = pytest.mark.skipif(core_count() < 2, reason="needs two cores")


def process_id(item):
    if item == "bad":
        raise ulimi.UlimiError("a bad item")
    if item == "exit":
        sys.exit(3)
    time.sleep(0.01)
    return os.getpid()


def use_standard_streams(parent):
    """In a helper, what standard input holds, as a library might look while it loads."""
    time.sleep(0.01)
    if os.getpid() == parent:
        return None
    os.write(1, b"noise")
    return os.read(0, 1)


def until_helped(executor):
    """The helper's process id."""
    return next(pid for pid in executor.map(process_id, range(20_000)) if pid != os.getpid())
