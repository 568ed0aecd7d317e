"""Fetching a benchmark's archive from the first mirror that delivers it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from composite_jax.data.sources import scanobjectnn, shapenetpart
from composite_jax.data.sources.archives import is_archive
from composite_jax.errors import InputError
from composite_jax.log import logger
from composite_jax.storage.locks import locked
from composite_jax.storage.paths import cache_root

# How long a mirror may stay silent, while connecting or at any time after.
TIMEOUT_SECONDS = 30.0
# By address, for the archives that have a known one.
CHECKSUMS = scanobjectnn.CHECKSUMS | shapenetpart.CHECKSUMS


def download(name: str, urls: Sequence[str], notice: str = "") -> Path:
    """Returns the archive from the first of `urls` that delivers one. It is fetched only once, after the `notice`."""
    folder = cache_root() / "downloads"
    folder.mkdir(parents=True, exist_ok=True)
    # Named after the address, so that data sets which come in one archive share it.
    archives = {url: folder / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{Path(url).name}" for url in urls}
    with locked(folder / f"{name}.lock"):
        for archive in archives.values():
            if archive.is_file():
                return archive
        if notice:
            logger.warning("%s", notice)
        for url, archive in archives.items():
            if failure := _fetch(url, archive):
                logger.warning("Could not download %s: %s.", url, failure)
            else:
                return archive
    raise InputError(
        f"Could not download {name}. Try again, or fetch {' or '.join(urls)} on another machine "
        "and pass the archive or its folder as --config.data.path=PATH."
    )


def _fetch(url: str, archive: Path) -> str:
    """Returns why the download failed, or an empty string. The archive appears only once it is whole and checked."""
    import pooch

    def fetch_archive(url: str, partial: str, fetcher: Any) -> None:
        with tqdm(total=1, desc=Path(url).name, unit="B", unit_scale=True, mininterval=1) as progress:
            pooch.HTTPDownloader(progress, chunk_size=2**18, timeout=TIMEOUT_SECONDS)(url, partial, fetcher)
        if not is_archive(Path(partial)):
            raise InputError("it did not deliver an archive")

    fetcher = pooch.Pooch(archive.parent, "", {archive.name: CHECKSUMS.get(url)}, {archive.name: url})
    try:
        fetcher.fetch(archive.name, downloader=fetch_archive)
    except InputError as error:
        return str(error)
    except OSError as error:  # The errors of requests are among these.
        response = getattr(error, "response", None)
        if response is not None:
            return f"the server answered {response.status_code}"
        return error.strerror or "the connection failed or stalled"
    except ValueError:
        return "its checksum is not the published one"
    return ""
