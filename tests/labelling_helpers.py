"""The labelling page on a thread of this process."""

import contextlib
import queue
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import httpx

import ulimi
from ulimi.adaptation.selection import Offer, Progress, Selector


class InOrder:
    """A selector that offers the clips in order, every other one as random."""

    languages, notes = ("sw", "en", "fr"), ()

    def __init__(self, clips):
        self.clips, self.answers = clips, {}

    def update(self, answers):
        self.answers = dict(answers)

    def next(self):
        waiting = (number for number in range(len(self.clips)) if number not in self.answers)
        return next((Offer(number, "doubtful" if number % 2 else "random", {"sw": 0.77}) for number in waiting), None)

    def progress(self):
        accuracies = (0.5, 0.75) if self.answers else (None, None)
        return Progress(Counter(each.label for each in self.answers.values()), len(self.answers), *accuracies)


def client_of(address):
    base, _, token = address.partition("#")
    client = httpx.Client(base_url=base, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)
    client.address = address
    return client


@contextlib.contextmanager
def labelling(model, table, selector):
    """Gives a client that has the token. Its `address` is the page's."""
    ready = queue.Queue()
    with mock.patch.object(Selector, "of", return_value=selector), ThreadPoolExecutor(1) as pool:
        run = pool.submit(ulimi.label, [], table, model=model, on_ready=ready.put)
        run.add_done_callback(lambda _: ready.put(None))
        with client_of(ready.get() or run.result()) as client:
            try:
                yield client
            finally:
                with contextlib.suppress(httpx.TransportError):  # the test may have finished it
                    client.post("/finish")
        run.result()
