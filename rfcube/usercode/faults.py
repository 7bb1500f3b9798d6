"""Errors as text that can leave a worker. One from a user's own function keeps its traceback."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rfcube.errors import RfcubeError

USER_FILES: set[str] = set()  # whose code has run in this process


class Fault(NamedTuple):
    cause: str  # one line, which names no folder, since a cube keeps it
    frames: tuple[tuple[str, int | None, str], ...] = ()  # from the user's function down

    @classmethod
    def of(cls, error: BaseException) -> Fault:
        cause = str(error) if isinstance(error, RfcubeError) else f"{type(error).__name__}: {error}"
        stack = traceback.extract_tb(error.__traceback__)
        own = [at for at, frame in enumerate(stack) if frame.filename in USER_FILES]
        if not own:
            return cls(cause)
        place = f"{Path(stack[own[-1]].filename).name}, line {stack[own[-1]].lineno}"
        frames = tuple((x.filename, x.lineno, x.name) for x in stack[own[0] :])
        return cls(f"{cause} ({place})", frames)

    def __str__(self) -> str:
        """The lines of source are read here, where the user's files are."""
        if not self.frames:
            return self.cause
        lines = traceback.format_list([traceback.FrameSummary(*frame) for frame in self.frames])
        return f"{self.cause}\nTraceback (most recent call last):\n{''.join(lines)}{self.cause}"


@contextmanager
def user_errors() -> Iterator[None]:
    """Report an error in a user's function as a mistake in the study, with its traceback."""
    try:
        yield
    except Exception as error:
        if not (fault := Fault.of(error)).frames:
            raise
        raise RfcubeError(str(fault)) from None
