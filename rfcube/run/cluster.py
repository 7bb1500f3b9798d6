"""The local Dask cluster that is started by default, and reaching a user's own."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client, LocalCluster
from distributed.utils import silence_logging_cmgr

from rfcube.errors import RfcubeError
from rfcube.processes import script_not_rerun

_STARTS = 3


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started here leave Ctrl-C to this one, which saves and then stops them."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # it would unblock the signal as it starts
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Dask's nanny sets BLAS's variables in this process."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def _started(**options: Any) -> LocalCluster:
    """A worker that dies as it starts fails the whole start, so that is tried again."""
    for _ in range(_STARTS):
        with suppress(RuntimeError):
            return LocalCluster(**options)
    raise RfcubeError(
        f"a local worker died as it started, {_STARTS} times over, perhaps for lack of memory; "
        "nothing was lost, so try fewer workers"
    )


@contextmanager
def local_client(slots: int, processes: bool) -> Iterator[Client]:
    """A cluster of one-thread workers on loopback, which leaves this process as it found it."""
    with ExitStack() as stack:
        stack.enter_context(_environment_kept())
        stack.enter_context(script_not_rerun())
        # The cluster lifts its own silence before its connections have finished closing.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        settings = {
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "500ms",  # its watchdogs share the fits' cores
            "distributed.admin.system-monitor.interval": "2s",
            "distributed.scheduler.worker-ttl": None,  # the nanny notices a death at once
            "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,  # slows each draw
        }
        stack.enter_context(dask.config.set(settings))
        with _deaf_children():
            cluster = _started(
                n_workers=slots,
                threads_per_worker=1,
                processes=processes,
                memory_limit=0,  # the plan has shared out the memory; one fit may take nearly all
                protocol="tcp://",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
        yield client


def connect(scheduler: str) -> Client:
    """A client of the cluster at an address, or of the one that a scheduler file names."""
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise RfcubeError(f"the scheduler {scheduler} is neither a file nor a HOST:PORT address")
    try:
        where = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RfcubeError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
