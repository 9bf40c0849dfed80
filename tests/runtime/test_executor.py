import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from conftest import TEST
from threadpoolctl import threadpool_info, threadpool_limits

import ulimi
from ulimi.runtime.blas import one_blas_thread
from ulimi.runtime.executor import map_lazily, open_executor
from ulimi.stats import em

CALLERS_THREADS = 3


def blas_threads(_=None):
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def callers_threads():
    ulimi.GMM().fit([[0], [1]])  # which loads SciPy's BLAS too
    with threadpool_limits(CALLERS_THREADS, user_api="blas"):
        yield {CALLERS_THREADS}


def test_threads_take_items_only_as_they_need_them():
    items = iter(range(10**6))
    with open_executor(2) as executor:
        assert next(executor.map(abs, items)) == 0
    assert next(items) < 20


def test_a_lazy_map_keeps_order_and_takes_items_only_as_it_needs_them():
    items = itertools.count()
    outcomes = map_lazily(abs, items, 2)
    assert next(outcomes) == 0
    assert next(items) < 20
    assert list(map_lazily(abs, range(3000), 2)) == list(range(3000))


def test_work_has_one_blas_thread_and_the_callers_loop_has_its_own(callers_threads):
    for in_work in map_lazily(blas_threads, range(12), 2):
        assert (in_work, blas_threads()) == ({1}, callers_threads)


def test_a_batch_that_is_left_half_read_leaves_blas_alone(model, callers_threads):
    with closing(model.identify_all([TEST] * 3, jobs=2)) as results:
        next(results)
        assert blas_threads() == callers_threads


def test_calls_that_overlap_restore_blas_whichever_ends_first(callers_threads):
    second_started, first_ended = threading.Event(), threading.Event()

    def second():
        with open_executor(1):
            second_started.set()
            assert first_ended.wait(30)
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with open_executor(1):
            during = pool.submit(second)
            assert second_started.wait(30)
        first_ended.set()
        assert during.result() == {1}
    assert blas_threads() == callers_threads


def test_k_means_in_many_threads_restores_blas(callers_threads):
    frames = np.random.default_rng(0).normal(size=(2000, 4))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: em.cluster_centres(frames, 8, seed), range(12)))
    assert blas_threads() == callers_threads


def test_an_error_restores_blas(callers_threads):
    with pytest.raises(ZeroDivisionError), one_blas_thread():
        list(map_lazily(lambda item: 1 / item, [0], 1))
    assert blas_threads() == callers_threads
