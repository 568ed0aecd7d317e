"""Downloading and unpacking."""

import contextlib
import hashlib
import lzma
import sys
import tarfile
import tempfile
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.storage.paths import cache_root, replace_text


def download(name: str, urls: Sequence[str]) -> Path:
    """The archive from the first of `urls` that delivers one. It is fetched only once."""
    folder = cache_root() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{name}.lock"):
        return _download(name, urls, folder)


def _download(name: str, urls: Sequence[str], folder: Path) -> Path:
    receipt = folder / f"{name}-{hashlib.sha256(str(urls).encode()).hexdigest()[:8]}.txt"
    if receipt.is_file() and (archive := folder / receipt.read_text(encoding="utf-8")).is_file():
        return archive
    import tensorflow_datasets as tfds

    for url in urls:
        logger.info("Downloading %s", url)
        try:
            # TFDS would retry an unreachable host for minutes.
            with contextlib.suppress(urllib.error.HTTPError):
                urllib.request.urlopen(urllib.request.Request(url, method="HEAD"), timeout=15).close()
            with contextlib.redirect_stdout(sys.stderr):
                archive = Path(tfds.download.DownloadManager(download_dir=folder, force_download=True).download(url))
        except (OSError, tfds.download.DownloadError) as error:
            logger.warning("Could not download %s (%s).", url, type(error).__name__)
            continue
        if zipfile.is_zipfile(archive) or tarfile.is_tarfile(archive):
            replace_text(receipt, str(archive.relative_to(folder)))
            return archive
        logger.warning("%s did not deliver an archive.", url)
        archive.unlink()
    raise InputError(
        f"Could not download {name}. Try again, or fetch {' or '.join(urls)} on another machine "
        "and pass the archive or its folder as --config.data.path=PATH."
    )


@contextlib.contextmanager
def unpacked(path: Path, beside: Path) -> Iterator[Path]:
    """A folder as it is, or an archive's contents in a temporary folder inside `beside`."""
    if path.is_dir():
        yield path
        return
    if path.suffix == ".npz" or not (zipfile.is_zipfile(path) or tarfile.is_tarfile(path)):
        raise InputError(f"{path} is neither a folder nor a whole ZIP or TAR archive. Pass the data set's folder.")
    with tempfile.TemporaryDirectory(dir=beside) as folder:
        logger.info("Unpacking %s", path)
        try:
            if tarfile.is_tarfile(path):
                with tarfile.open(path) as tar:
                    tar.extractall(folder, filter="data")
            else:
                with zipfile.ZipFile(path) as archive:
                    archive.extractall(folder)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise InputError(f"Cannot unpack {path}: {error}") from error
        yield Path(folder)
