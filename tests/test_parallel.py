"""The thread pool and the BLAS limit."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from leastbias.parallel import limit_blas_threads, map_parallel


@pytest.fixture(autouse=True)
def two_blas_threads():
    with threadpool_limits(2, user_api="blas"):
        yield


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_nested_calls_return_in_order_and_leave_no_thread():
    initial_count = threading.active_count()
    table = map_parallel(lambda i: map_parallel(lambda j: i * j, range(50)), range(50))
    assert np.array_equal(table, np.outer(range(50), range(50)))
    assert threading.active_count() <= initial_count


def test_an_exception_in_any_item_is_raised():
    with pytest.raises(ZeroDivisionError):
        map_parallel(lambda index: 1 / (index - 70), range(100))


def test_the_first_items_exception_is_raised_even_if_a_later_item_fails_sooner():
    has_second_failed = threading.Event()

    def raise_for_index(index):
        if index == 0:
            has_second_failed.wait(5)
            raise KeyError(index)
        has_second_failed.set()
        raise IndexError(index)

    with pytest.raises(KeyError):
        map_parallel(raise_for_index, range(2))


def test_blas_threads_are_restored_when_overlapping_calls_end_out_of_order():
    has_entered, may_exit = threading.Event(), threading.Event()
    thread_counts = []

    def hold_limit():
        with limit_blas_threads() as thread_count:
            thread_counts.append(thread_count)
            has_entered.set()
            may_exit.wait(30)

    # A BLAS that was built without threads stays at one.
    thread, initial_counts = threading.Thread(target=hold_limit), get_blas_thread_counts()
    with limit_blas_threads():
        thread.start()
        assert has_entered.wait(30)
        assert 1 in get_blas_thread_counts()
    may_exit.set()
    thread.join()
    assert get_blas_thread_counts() == initial_counts
    assert thread_counts == [2]
