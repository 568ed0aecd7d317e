"""What has been worked out for a library's files, kept in the cache until a file changes."""

import contextlib
import hashlib
import io
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from composite_jax import __version__
from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.storage.locks import locked
from composite_jax.storage.paths import cache_root

VERSION = 1  # Of all that is stored. Raise it with any change to the descriptions.
Arrays = dict[str, np.ndarray]
Describe = Callable[[list[Path]], Iterable[Arrays | InputError]]


class Index:
    """One `kind` of description of the files below `folder`. Those of another `maker` or version are made anew."""

    def __init__(self, folder: Path, kind: str, maker: str = "") -> None:
        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
        self._folder, self._path = folder, cache_root() / "libraries" / f"{name}-{kind}.sqlite"
        self._maker = f"{__version__} {VERSION} {maker}"
        self._keys: dict[Path, bytes] = {}

    def update(self, files: list[Path], describe: Describe) -> list[Path]:
        """Describes the files that are new or changed, and returns the usable ones. Others are named and skipped."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._keys = {file: self._key(file) for file in files}
        with locked(self._path.with_suffix(".lock")):
            stored = self._stored_keys()
            with self._connected() as database:
                database.executemany("DELETE FROM parts WHERE key = ?", zip(stored - set(self._keys.values())))
                new = [file for file in files if self._keys[file] not in stored]
                shown = tqdm(new, "Indexing", unit="file", leave=False, delay=1, disable=None)
                for number, (file, arrays) in enumerate(zip(shown, describe(new), strict=True)):
                    if isinstance(arrays, InputError):
                        logger.warning("Skipped %s", arrays)
                        del self._keys[file]
                        continue
                    np.savez(packed := io.BytesIO(), allow_pickle=False, **arrays)
                    database.execute("INSERT INTO parts VALUES (?, ?)", (self._keys[file], packed.getvalue()))
                    if number % 50 == 49:
                        database.commit()  # An interrupted index is continued.
        if new:
            logger.info(f"Indexed {sum(file in self._keys for file in new):,} new or changed files in {self._folder}.")
        return list(self._keys)

    def read(self, files: Iterable[Path], names: Iterable[str]) -> Iterator[list[np.ndarray]]:
        """Yields the named arrays of each file."""
        with self._connected() as database:
            for file in files:
                row = database.execute("SELECT arrays FROM parts WHERE key = ?", (self._keys[file],)).fetchone()
                if row is None:
                    raise InputError(f"{file} has changed since the library was opened. Open it again.")
                arrays = np.load(io.BytesIO(row[0]))
                yield [arrays[name] for name in names]

    def _key(self, file: Path) -> bytes:
        """A file that is put back with its old date still gets a new time of last change."""
        status = file.stat()
        marks = self._maker, file.relative_to(self._folder), status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return hashlib.sha256(ascii(marks).encode()).digest()

    def _stored_keys(self) -> set[bytes]:
        try:
            with self._connected() as database:
                return {key for (key,) in database.execute("SELECT key FROM parts")}
        except sqlite3.DatabaseError:
            self._path.unlink()  # It is damaged, and holds nothing that cannot be made again.
            return set()

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path, timeout=60)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS parts (key BLOB PRIMARY KEY, arrays BLOB)")
            yield database
