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


def in_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture
def callers_threads():
    """As OPENBLAS_NUM_THREADS would set them: no thread of the program has asked threadpoolctl for a limit."""
    ulimi.GMM().fit([[0], [1]])  # which loads SciPy's BLAS too
    limits = in_another_thread(lambda: threadpool_limits(CALLERS_THREADS, user_api="blas"))
    yield {CALLERS_THREADS}
    in_another_thread(limits.restore_original_limits)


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


def overlap():
    """Two calls, of which the first to start is the first to end. Returns the threads that each saw last."""
    second_started, first_ended = threading.Event(), threading.Event()

    def second():
        with open_executor(1):
            second_started.set()
            assert first_ended.wait(30)
            return blas_threads()

    with ThreadPoolExecutor(1) as pool:
        with open_executor(1):
            in_second = pool.submit(second)
            assert second_started.wait(30)
            in_first = blas_threads()
        first_ended.set()
        return in_first, in_second.result()


def test_calls_that_overlap_restore_blas_when_the_last_one_ends(callers_threads):
    assert overlap() == ({1}, {1})
    assert blas_threads() == callers_threads


def test_calls_that_overlap_restore_a_limit_of_the_callers_own(callers_threads):
    with threadpool_limits(2, user_api="blas"):
        assert overlap()[0] == {1}
        assert blas_threads() == {2}
    assert blas_threads() == callers_threads


def test_any_thread_can_set_a_limit_after_a_call(callers_threads):
    def limited():
        with threadpool_limits(2, user_api="blas"):
            return blas_threads()

    with one_blas_thread():
        pass
    assert in_another_thread(limited) == {2}


def test_k_means_in_many_threads_restores_blas(callers_threads):
    frames = np.random.default_rng(0).normal(size=(2000, 4))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: em.cluster_centres(frames, 8, seed), range(12)))
    assert blas_threads() == callers_threads


def test_an_error_restores_blas(callers_threads):
    with pytest.raises(ZeroDivisionError), one_blas_thread():
        list(map_lazily(lambda item: 1 / item, [0], 1))
    assert blas_threads() == callers_threads
