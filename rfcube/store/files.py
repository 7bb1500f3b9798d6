"""The files under a cube's location, which is a folder, an s3:// URL, or a .zip or .nc file."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rfcube.arrays import spans
from rfcube.atomic import flush_folder, is_draft, replacing
from rfcube.errors import RfcubeError
from rfcube.store.names import NOTES, is_lease
from rfcube.store.one_file import is_cube_file, opened_file

_ABSENT = FileNotFoundError, NotADirectoryError
_THREADS = 8


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def names(self, folder: str) -> list[str]:
        return os.listdir(f"{self._path}/{folder}")  # noqa: PTH208 (there may be very many)

    def read(self, keys: list[str], tail: int) -> list[bytes | None]:
        return [self._read(key, tail) for key in keys]

    def _read(self, key: str, tail: int) -> bytes | None:
        """In few system calls, since each makes threads wait for one another."""
        try:
            file = os.open(f"{self._path}/{key}", os.O_RDONLY | getattr(os, "O_BINARY", 0))
        except _ABSENT:
            return None
        try:
            size = os.lseek(file, 0, os.SEEK_END)
            start = os.lseek(file, max(0, size - tail) if tail else 0, os.SEEK_SET)
            return os.read(file, size - start)
        finally:
            os.close(file)

    def write(self, key: str, data: bytes, durable: bool) -> None:
        for folder in reversed(Path(key).parents[:-1]):  # but never a cube that was deleted
            (self._path / folder).mkdir(exist_ok=True)
        with replacing(self._path / key, durable) as file:
            file.write(data)

    def delete(self, key: str) -> None:
        (self._path / key).unlink()

    def prune(self, folder: str) -> None:
        with suppress(OSError):  # it may hold a file of the user's
            (self._path / folder).rmdir()


class _Bucket:
    def __init__(self, url: str) -> None:
        try:
            import s3fs
        except ImportError:
            raise RfcubeError(f"{url} needs s3fs: install rfcube's extra 's3'") from None
        self._s3, self._url = s3fs.S3FileSystem(use_listings_cache=False), url

    @contextmanager
    def _os_errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise OSError(str(error)) from None

    def names(self, folder: str) -> list[str]:
        with self._os_errors():
            return [path.rsplit("/", 1)[-1] for path in self._s3.ls(f"{self._url}/{folder}")]

    def read(self, keys: list[str], tail: int) -> list[bytes | None]:
        paths = [f"{self._url}/{key}" for key in keys]
        starts, ends = [-tail or None] * len(keys), [None] * len(keys)
        with self._os_errors():
            found = self._s3.cat_ranges(paths, starts, ends, on_error="return") if keys else []
            for index, data in enumerate(found):
                if isinstance(data, FileNotFoundError):
                    found[index] = None
                elif isinstance(data, Exception):
                    if not tail:
                        raise data
                    found[index] = self.read([keys[index]], 0)[0]  # an empty file has no tail
        return found

    def write(self, key: str, data: bytes, durable: bool) -> None:
        with self._os_errors():
            self._s3.pipe_file(f"{self._url}/{key}", data)

    def delete(self, key: str) -> None:
        with self._os_errors():
            self._s3.rm_file(f"{self._url}/{key}")

    def prune(self, folder: str) -> None:
        """A bucket has no empty folders."""


class Files:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location).removeprefix("file://")
        self.path = None if "://" in text else Path(text).expanduser().resolve()
        self.location = str(self.path or text.rstrip("/"))
        if not (self.path or text.startswith("s3://")):
            raise RfcubeError(f"{text}: a store must be a local folder or an s3:// URL")
        self._backend: Any = _Folder(self.path) if self.path else _Bucket(self.location)
        self.is_one_file = bool(self.path and is_cube_file(self.path) and self.path.is_file())
        if self.path and self.is_one_file:
            self._backend = opened_file(self.path)

    @property
    def home(self) -> Path:
        """The folder from which the cube's recipes name their files."""
        return self.path.parent if self.path else Path.cwd()

    def check_writable(self) -> None:
        if self.is_one_file:
            raise RfcubeError(
                f"{self.location} can only be read; `rfcube merge FILE -o FOLDER` makes a cube of "
                "it that can be changed"
            )
        if self.path and is_cube_file(self.path) and not self.path.exists():
            raise RfcubeError(
                f"write the cube into a folder; `rfcube export` then makes {self.path.name} of it"
            )

    def _unreadable(self, error: OSError) -> RfcubeError:
        return RfcubeError(f"cannot read {error.filename or self.location}: {cause_of(error)}")

    def names(self, folder: str = "", drafts: bool = False) -> list[str]:
        """The files in a folder; or with `drafts`, those that a killed writer left unfinished."""
        try:
            return sorted(x for x in self._backend.names(folder) if x and is_draft(x) == drafts)
        except _ABSENT:
            return []
        except OSError as error:
            raise self._unreadable(error) from None

    def is_vacant(self) -> bool:
        """Whether a new cube can be made here without touching anything."""
        if self.is_one_file:
            return False
        if (names := self.names()) == [NOTES]:  # a writer takes its lease first
            return all(map(is_lease, self.names(NOTES)))
        return not (names or (self.path and self.path.is_file()))

    def read(self, keys: Iterable[str], tail: int = 0) -> list[bytes | None]:
        """Each file, or at least its last `tail` bytes; None where there is no such file."""
        try:
            return self._backend.read(list(keys), tail)
        except OSError as error:
            raise self._unreadable(error) from None

    def write(self, key: str, data: bytes, durable: bool = True) -> None:
        """Replace a file in one step. Unless it is `durable`, a power cut may leave it empty."""
        self._backend.write(key, data, durable)

    def flush(self, folders: Iterable[str]) -> None:
        """Put what was written to these folders on disk, before anything that is written later."""
        for folder in folders:
            if self.path and (self.path / folder).is_dir():
                flush_folder(self.path / folder)

    def delete(self, key: str) -> None:
        with suppress(*_ABSENT):
            self._backend.delete(key)

    def prune(self, folder: str) -> None:
        """Remove a folder, if it is empty."""
        self._backend.prune(folder)

    def map[T, U](
        self, task: Callable[[T], U], items: Iterable[T], writes: bool = False
    ) -> list[U]:
        """Run tasks that use these files, side by side where they would mostly wait."""
        if len(items := list(items)) < 2 or (self.path and not writes):
            return list(map(task, items))
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(task, items))

    def stream[T, U](self, task: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
        """`map` for large results. From a folder they come one by one, and reuse memory."""
        if self.path:
            return map(task, items)
        return (x for span in spans(len(items), 4 * _THREADS) for x in self.map(task, items[span]))


def cause_of(error: OSError) -> str:
    return error.strerror or str(error)
