"""BLAS is held to one thread by whichever thread fits."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from rfcube.model.blas import _SerialBlas


def blas_threads():
    return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}


def test_a_worker_s_thread_limits_blas_after_the_main_thread_has():
    serial = _SerialBlas()

    def fit():
        with serial:
            return blas_threads()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as worker:
        assert worker.submit(fit).result() == {1}
        assert blas_threads() == {2}
