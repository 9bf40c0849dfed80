"""Work for helper processes, which must be able to import it."""

import os
import time

import pytest

import ulimi
from ulimi.runtime.cores import core_count

two_cores = pytest.mark.skipif(core_count() < 2, reason="needs two cores")


def process_id(item):
    time.sleep(0.01)
    return os.getpid()


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


def fail_in_a_helper(task):
    """Would succeed if the parent did the item again."""
    parent, how = task
    time.sleep(0.01)
    if os.getpid() != parent:
        if how == "die":
            os._exit(7)
        raise {"error": ulimi.UlimiError("a bad item"), "exit": SystemExit(3), "odd": Unpicklable("odd", "error")}[how]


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
