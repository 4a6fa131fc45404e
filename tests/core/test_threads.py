import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import truefit as tf
from truefit.core.threads import parallel_map, thread_count


def coefficients(columns=12, degree=1):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1_500_000 // columns, columns)) + 50
    return tf.fit_xy(x, x.sum(axis=1) + rng.normal(size=len(x)), degree=degree).coef


@pytest.mark.parametrize(("columns", "degree"), [(12, 1), (2, 4), (300, 1)])
def test_the_thread_count_changes_no_result(monkeypatch, columns, degree):
    results = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("TRUEFIT_NUM_THREADS", threads)
        results.append(coefficients(columns, degree))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, rtol=1e-15)


def test_thread_limits_are_respected(monkeypatch):
    monkeypatch.delenv("TRUEFIT_NUM_THREADS", raising=False)
    with threadpool_limits(1):
        assert thread_count() == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1


def test_fits_from_several_threads_agree_and_restore_blas():
    want, before = coefficients(300), [pool["num_threads"] for pool in threadpool_info()]
    with ThreadPoolExecutor(4) as pool:
        for got in pool.map(coefficients, [300] * 4):
            np.testing.assert_allclose(got, want, rtol=1e-13)
    assert [pool["num_threads"] for pool in threadpool_info()] == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_fit():
    want = coefficients()
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    context.Process(target=lambda: results.put(coefficients()), daemon=True).start()
    np.testing.assert_array_equal(results.get(timeout=60), want)


def test_an_error_on_a_worker_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda item: 1 / item, [3, 2, 1, 0, 5])
