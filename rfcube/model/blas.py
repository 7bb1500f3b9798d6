"""Control of the BLAS libraries' own threads."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rfcube import machine


def _set_threads(library: Any, threads: int) -> None:
    # threadpoolctl lets only one thread set OpenBLAS's limit, and silently ignores the others.
    release = getattr(library, "clear_controlling_thread", lambda force=False: None)
    release(force=True)
    library.set_num_threads(threads)
    release()


class _SerialBlas:
    """Holds BLAS to one thread while any fit runs, and restores it after the last.

    A fit threads over tiles itself. That lets drawing and sparse products share the cores with
    BLAS, whose idle threads spin, and avoids the crash of OpenBLAS's threaded `syrk`.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fits = 0
        self._usual: list[int] = []

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        try:
            from threadpoolctl import ThreadpoolController
        except ImportError:  # a bare GPU machine, where the CPU only checks results
            return []
        return ThreadpoolController().select(user_api="blas").lib_controllers

    def allowed_threads(self) -> int:
        """The cores of this process, less any limit that the user has set on BLAS."""
        with self._lock:
            usual = self._usual if self._fits else [lib.num_threads for lib in self._libraries]
        return min([len(machine.cores()), *filter(None, usual)])

    @contextmanager
    def lifted(self, threads: int) -> Iterator[None]:
        """Give BLAS these threads for a library call that has no tiles to share out."""
        with self:
            self._set(threads)
            try:
                yield
            finally:
                self._set(1)

    def _set(self, threads: int) -> None:
        for library in self._libraries:
            _set_threads(library, threads)

    def __enter__(self) -> None:
        with self._lock:
            if self._fits == 0:
                self._usual = [library.num_threads for library in self._libraries]
                self._set(1)
            self._fits += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._fits -= 1
            if self._fits == 0:
                for library, threads in zip(self._libraries, self._usual, strict=True):
                    _set_threads(library, threads)


serial_blas = _SerialBlas()
