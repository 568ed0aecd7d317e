"""Run folders in object stores. Work happens in a local copy, and the bucket only ever lists whole checkpoints."""

import contextlib
import os
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from composite_jax.errors import InputError, TrainingError
from composite_jax.runs import layout

_MARKER = "_CHECKPOINT_METADATA"  # Goes up last and is removed first. Without it, a checkpoint does not count.
_HEARTBEAT = ".heartbeat"
SECONDS_PER_BEAT = 2.0


def is_bucket(workdir: str | os.PathLike) -> bool:
    return "://" in os.fspath(workdir)


class Mirror:
    """Copies a run's files between `url`, which may be any that fsspec knows, and `folder`."""

    def __init__(self, url: str, folder: Path) -> None:
        import fsspec

        self._url, self._folder, self._owner = url, folder, uuid.uuid4().hex.encode()
        self._uploaded: dict[str, tuple[int, int] | None] = {}
        with self._reaching():
            self._store, root = fsspec.url_to_fs(url, use_listings_cache=False)
        self._root = root.rstrip("/")

    def pull(self, ours: tuple[str, ...]) -> None:
        """Fetches the files and folders that are named in `ours`. No others are ever changed."""
        with self._reaching():
            names = [path.removeprefix(f"{self._root}/") for path in self._store.find(self._root)]
            names = [name for name in names if name.partition("/")[0] in ours and _belongs(name)]
            whole = [name for name in names if _marker_of(name) in (None, *names)]
            for name in whole:
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                self._store.get_file(f"{self._root}/{name}", str(self._folder / name))
        self._uploaded = dict.fromkeys(names) | self._local_files()

    def push(self) -> None:
        """Uploads what has changed: records before their checkpoints. Old checkpoints go once new ones are whole."""
        files = self._local_files()
        with self._reaching():
            if not self._beat().startswith(self._owner):
                raise TrainingError(f"Another process has taken over {self._url}.")
            changed = [name for name in files if files[name] != self._uploaded.get(name)]
            for name in sorted(changed, key=_upload_order):
                self._write(name, (self._folder / name).read_bytes())
                self._uploaded[name] = files[name]
            gone = sorted(self._uploaded.keys() - files.keys(), key=lambda name: name != _marker_of(name))
            for name in gone:
                self._store.rm_file(f"{self._root}/{name}")
                del self._uploaded[name]
            for name in gone:
                if name == _marker_of(name):
                    with contextlib.suppress(FileNotFoundError):  # Only a file system keeps empty folders.
                        self._store.rm(f"{self._root}/{PurePosixPath(name).parent}", recursive=True)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps a heartbeat going, since a bucket has no locks. One that has stopped is known by three missed beats."""
        with self._reaching():
            before = self._beat()
            for _ in range(3 if before else 0):
                time.sleep(SECONDS_PER_BEAT)
                if self._beat() not in (before, b""):
                    raise InputError(
                        f"Another process is training in {self._url}. Wait for it, or use a new --workdir."
                    )
            self._write(_HEARTBEAT, self._owner)
        done = threading.Event()

        def keep_beating() -> None:
            while not done.wait(SECONDS_PER_BEAT):
                with contextlib.suppress(TrainingError), self._reaching():  # The next push reports a lasting fault.
                    if self._beat().startswith(self._owner):
                        self._write(_HEARTBEAT, self._owner + str(time.time()).encode())

        (heart := threading.Thread(target=keep_beating, daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            heart.join()
            with contextlib.suppress(TrainingError), self._reaching():
                if self._beat().startswith(self._owner):
                    self._store.rm_file(f"{self._root}/{_HEARTBEAT}")

    def _beat(self) -> bytes:
        try:
            return self._store.cat_file(f"{self._root}/{_HEARTBEAT}")
        except FileNotFoundError:
            return b""

    def _write(self, name: str, contents: bytes) -> None:
        path = f"{self._root}/{name}"
        try:
            self._store.pipe_file(path, contents)
        except FileNotFoundError:  # Unlike an object store, a file system needs the folders first.
            self._store.makedirs(path.rpartition("/")[0], exist_ok=True)
            self._store.pipe_file(path, contents)

    def _local_files(self) -> dict[str, tuple[int, int]]:
        files = {path.relative_to(self._folder).as_posix(): path for path in self._folder.rglob("*") if path.is_file()}
        statuses = {name: path.stat() for name, path in files.items() if _belongs(name)}
        return {name: (status.st_size, status.st_mtime_ns) for name, status in statuses.items()}

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except InputError, TrainingError:
            raise
        except Exception as error:  # Each store's client has error types of its own.
            raise TrainingError(f"Cannot use {self._url}: {error}") from error


def _belongs(name: str) -> bool:
    """Returns whether a file is not hidden, and has no `..` that could lead out of the local folder."""
    return not (name.endswith("/") or any(part.startswith((".", "/")) for part in PurePosixPath(name).parts))


def _marker_of(name: str) -> str | None:
    parts = PurePosixPath(name).parts
    return f"{parts[0]}/{parts[1]}/{_MARKER}" if parts[0] == layout.CHECKPOINTS and len(parts) > 2 else None


def _upload_order(name: str) -> tuple:
    if marker := _marker_of(name):
        return 2, len(marker), marker, name == marker
    return ({layout.DESCRIPTION: 0, layout.RESULTS: 3}.get(name, 1),)
