"""One writer at a time, with nothing to clear by hand after a crash.

A writer puts a file of its own in the cube, and then looks for the files of others. Of two that
start together, at least one sees the other. That needs neither locks nor conditional writes, which
shared file systems and object stores do not all have.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from rfcube.errors import RfcubeError
from rfcube.store.files import Files
from rfcube.store.names import NOTES, is_lease

_RENEW_SECONDS, _EXPIRY_SECONDS = 2.0, 30.0
_ATTEMPTS = 20
_held_here: set[str] = set()  # by this process


class Lease:
    def __init__(self, files: Files) -> None:
        self._files, self.key = files, f"{NOTES}/writer.{uuid.uuid4().hex}.json"
        # A copy of the cube has a copy of the lease, but another folder.
        self._place = (files.path / NOTES).stat().st_ino if files.path else files.location
        self._renewed, self._lock = 0.0, threading.Lock()

    def _write(self) -> None:
        now = time.time()
        me = {"host": socket.gethostname(), "pid": os.getpid(), "place": self._place, "time": now}
        self._files.write(self.key, json.dumps(me).encode(), durable=False)
        self._renewed = now

    def _living_holder(self, key: str) -> dict[str, Any] | None:
        with suppress(ValueError, KeyError, TypeError, AttributeError, psutil.NoSuchProcess):
            holder = json.loads(self._files.read([key])[0] or "{}")
            age, pid = abs(time.time() - holder["time"]), holder["pid"]
            if age > _EXPIRY_SECONDS or holder.get("place", self._place) != self._place:
                return None
            if holder["host"] != socket.gethostname():
                return holder
            if pid == os.getpid():
                return holder if key in _held_here else None
            return None if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE else holder
        return None

    def _others(self) -> dict[str, dict[str, Any] | None]:
        keys = [f"{NOTES}/{name}" for name in self._files.names(NOTES) if is_lease(name)]
        return {key: self._living_holder(key) for key in keys if key != self.key}

    def take(self) -> None:
        for _ in range(_ATTEMPTS):
            for key, holder in self._others().items():
                if holder and (holder["host"] == socket.gethostname() or self._renews(key, holder)):
                    raise self._refusal("process {pid} on {host}".format_map(holder))
            try:
                self._write()
            except FileNotFoundError:  # the winner clears away drafts, this one's too
                if any(self._others().values()):
                    continue
                raise
            if not any((others := self._others()).values()):
                for key in others:
                    self._files.delete(key)
                return
            self._files.delete(self.key)
            time.sleep(random.SystemRandom().uniform(0, 0.2))
        raise self._refusal("another run")

    def _renews(self, key: str, holder: dict[str, Any]) -> bool:
        """Watch the lease of another machine until it is renewed, given up or expired."""
        while (now := self._living_holder(key)) == holder:
            time.sleep(_RENEW_SECONDS / 4)
        return now is not None

    def _refusal(self, who: str) -> RfcubeError:
        return RfcubeError(f"{who} is writing to {self._files.location}, and a cube has one writer")

    def check(self) -> None:
        """Raise unless the lease is still this writer's. Renew it, if that is due."""
        with self._lock:
            is_mine, before = self._files.read([self.key]) != [None], self._renewed
            if is_mine and abs(time.time() - before) >= _RENEW_SECONDS / 2:
                self._write()
                # After a long pause, another run may be taking over at this moment.
                if abs(time.time() - before) > _EXPIRY_SECONDS / 2 and any(self._others().values()):
                    self._files.delete(self.key)
                    is_mine = False
        if not is_mine:
            raise RfcubeError(
                f"this run lost its lease on {self._files.location}, and so stopped: the cube was "
                "deleted, moved or taken over by another run"
            )


@contextmanager
def exclusive(files: Files) -> Iterator[Lease]:
    """Hold a cube, or the place for one, against other writers."""
    if files.path:
        (files.path / NOTES).mkdir(parents=True, exist_ok=True)
    lease, stop = Lease(files), threading.Event()

    def renew() -> None:
        while not stop.wait(_RENEW_SECONDS):
            with suppress(OSError, RfcubeError):  # the writer's own next check reports it
                lease.check()

    renewer = threading.Thread(target=renew, daemon=True)
    _held_here.add(lease.key)
    try:
        lease.take()
        renewer.start()
        yield lease
    finally:
        stop.set()
        if renewer.is_alive():
            renewer.join()
        _held_here.discard(lease.key)
        with suppress(OSError):  # it expires
            files.delete(lease.key)
