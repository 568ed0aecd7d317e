"""Unpacking and downloading archives."""

import functools
import hashlib
import http.server
import io
import shutil
import socket
import tarfile
import threading
import zipfile

import pytest

import composite_jax as cj
from composite_jax.data.files import limits
from composite_jax.data.sources import archives, downloads
from composite_jax.data.sources.archives import unpacked
from composite_jax.data.sources.downloads import download
from tests.data import writers as w

KINDS = ["zip", "tar.gz"]


def archive_of(folder, kind, members):
    """A member is its contents or, in a TAR archive, the type and target of a link."""
    path = folder / f"data.{kind}"
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, contents in members.items():
                archive.writestr(name, contents)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, contents in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(contents, tuple):
                (member.type, member.linkname), contents = contents, b""
            member.size = len(contents)
            archive.addfile(member, io.BytesIO(contents))
    return path


def contents_of(archive):
    with unpacked(archive, archive.parent) as root:
        return {file.relative_to(root).as_posix(): file.read_bytes() for file in root.rglob("*") if file.is_file()}


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_gives_what_its_folder_gives(pack, tmp_path, kind):
    shutil.make_archive(tmp_path / "data", kind, pack.parent, pack.name)
    (archive,) = tmp_path.iterdir()
    assert contents_of(archive) == {f"{pack.name}/{file.name}": file.read_bytes() for file in pack.iterdir()}
    assert list(tmp_path.iterdir()) == [archive]


def test_links_within_an_archive_work(tmp_path):
    members = {"a/x": b"1", "b/soft": (tarfile.SYMTYPE, "../a/x"), "b/hard": (tarfile.LNKTYPE, "a/x")}
    assert contents_of(archive_of(tmp_path, "tar.gz", members)) == dict.fromkeys(members, b"1")


def test_backslashes_separate_folders(tmp_path):
    assert contents_of(archive_of(tmp_path, "zip", {"a\\": b"", "a\\x": b"1"})) == {"a/x": b"1"}


@pytest.mark.parametrize(
    ("kind", "members"),
    [
        ("zip", {"../../escaped": b"1"}),
        ("tar.gz", {"a/../../../escaped": b"1"}),
        ("tar.gz", {"up": (tarfile.SYMTYPE, "../.."), "up/escaped": b"1"}),
        ("tar.gz", {"up": (tarfile.SYMTYPE, "../.."), "up/escaped": (tarfile.SYMTYPE, "x")}),
        ("tar.gz", {"up": (tarfile.SYMTYPE, "../..")}),
    ],
)
def test_an_archive_cannot_reach_outside_its_folder(tmp_path, kind, members):
    archive = archive_of(tmp_path, kind, members)
    with pytest.raises(cj.InputError, match="Cannot unpack"):
        contents_of(archive)
    assert list(tmp_path.iterdir()) == [archive]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (limits, "ALWAYS_UNPACKED_BYTES", 2**10, "limit of 200 times its size"),
        (archives, "MOST_MEMBERS", 1, "more members than the limit"),
        (archives, "_free_bytes", lambda folder: 2**10, "MiB are free"),
    ],
)
def test_unpacking_has_limits(tmp_path, monkeypatch, kind, module, limit, value, message):
    archive = archive_of(tmp_path, kind, {"a": b"1", "b": bytes(2**20)})
    assert len(contents_of(archive)) == 2
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(cj.InputError, match=message):
        contents_of(archive)


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_that_is_cut_short_is_refused(tmp_path, kind):
    archive = archive_of(tmp_path, kind, {"a": b"1", "b": w.rows(w.stretched(n).ravel() for n in range(99)).encode()})
    archive.write_bytes(archive.read_bytes()[:-999])
    with pytest.raises(cj.InputError, match=r"cut short|nor a whole"):
        contents_of(archive)


def test_a_workbook_is_not_unpacked(tmp_path):
    with pytest.raises(cj.InputError, match="Save it as CSV"):
        contents_of(archive_of(tmp_path, "zip", {"xl/workbook.xml": b""}).rename(tmp_path / "labels.xlsx"))


@pytest.fixture
def mirror(pack, tmp_path, monkeypatch):
    """A loopback server with `good.zip` and `page.zip`. `url(name)` is an address, and `requests` those asked for."""
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path / "cache"))
    shutil.make_archive(tmp_path / "good", "zip", pack)
    (tmp_path / "page.zip").write_text("<html>Sign in</html>")
    finished = threading.Event()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, destination):
            destination.write(source.read(999 if self.path.endswith("?stall") or server.hangs_up else -1))
            if self.path.endswith("?stall"):
                finished.wait(10)

        def log_request(self, *_):
            server.requests.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.requests, server.hangs_up, server.good = [], False, (tmp_path / "good.zip").read_bytes()
        server.url = f"http://127.0.0.1:{server.server_port}/{{}}".format
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        finished.set()
        server.shutdown()


def test_mirrors_are_tried_in_turn_and_only_once(mirror, capsys):
    urls = [mirror.url(name) for name in ("absent.zip", "page.zip", "good.zip")]
    assert download("served", urls).read_bytes() == download("served", urls).read_bytes() == mirror.good
    assert mirror.requests == ["/absent.zip", "/page.zip", "/good.zip"]
    printed = capsys.readouterr()
    assert not printed.out and "good.zip: 100%" in printed.err


def test_a_stalled_mirror_gives_way_to_the_next(mirror, monkeypatch, caplog):
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.5)
    assert download("served", [mirror.url("good.zip?stall"), mirror.url("good.zip")]).read_bytes() == mirror.good
    assert "stalled" in caplog.text


def test_a_failed_download_says_what_to_fetch(mirror, caplog):
    with pytest.raises(cj.InputError, match=r"absent\.zip.*--config\.data\.path"):
        download("served", [mirror.url("absent.zip")])
    assert "answered 404" in caplog.text


def test_an_interrupted_download_is_not_kept(mirror):
    mirror.hangs_up = True
    with pytest.raises(cj.InputError, match="Try again"):
        download("served", [mirror.url("good.zip")])
    mirror.hangs_up = False
    assert download("served", [mirror.url("good.zip")]).read_bytes() == mirror.good


def test_a_published_checksum_is_checked(mirror, monkeypatch, caplog):
    url = mirror.url("good.zip")
    monkeypatch.setitem(downloads.CHECKSUMS, url, f"md5:{hashlib.md5(b'other').hexdigest()}")
    with pytest.raises(cj.InputError, match="Could not download"):
        download("served", [url])
    assert "checksum" in caplog.text
    monkeypatch.setitem(downloads.CHECKSUMS, url, f"md5:{hashlib.md5(mirror.good).hexdigest()}")
    assert download("served", [url]).read_bytes() == mirror.good


def test_an_unreachable_host_is_given_up():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/data.zip"
        with pytest.raises(cj.InputError, match=f"fetch {url}"):
            download("served", [url])
