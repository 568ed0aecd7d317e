"""A small file that asks for much memory is refused before the memory is spent."""

import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.data.files import limits
from tests.data import writers as w
from tests.support import load, needs_reader

MEBIBYTE = 2**20


def zipped(name, start, mebibytes):
    """A ZIP file whose one member has that many zeros after `start`."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive, archive.open(name, "w") as member:
        member.write(start + bytes(mebibytes * MEBIBYTE))
    return stream.getvalue()


def npz(shape, kind, mebibytes=0):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": kind, "fortran_order": False, "shape": shape}
    )
    return zipped("points.npy", header.getvalue(), mebibytes)


def laz(claimed):
    scan = pytest.importorskip("laspy").create(point_format=3, file_version="1.2")
    scan.x, scan.y, scan.z = w.CLOUD.T
    scan.write(stream := io.BytesIO(), do_compress=True)
    return stream.getvalue()[:107] + struct.pack("<I", claimed) + stream.getvalue()[111:]


def compressed_pcd(claimed):
    header = w.pcd([], claimed).replace("ascii", "binary_compressed")
    return header.encode() + struct.pack("<II", 4, 24 * claimed) + bytes(4)


def doubling_3mf(levels):
    objects = (w.components(n + 1, f'<component objectid="{n}"/>' * 2) for n in range(1, levels))
    return w.threemf("".join(objects), f'<item objectid="{levels}"/>')


GREEDY = {
    "bytes_to_widen.npz": (lambda: npz((2 * MEBIBYTE, 3), "|i1", 6), "would unpack to more than 32 MiB"),
    "many_points.npz": (lambda: npz((210_000_000, 3), "|u1"), "the limit is 200,000,000"),
    "channels_first.npz": (lambda: npz((3, 210_000_000), "<f2"), "the limit is 200,000,000"),
    "count.laz": (lambda: laz(30_000_000), "would unpack"),
    "many_points.laz": (lambda: laz(2**31), "the limit is 200,000,000"),
    "count.pcd": (lambda: compressed_pcd(30_000_000), "would unpack"),
    "count.vtu": (lambda: '<VTKFile><UnstructuredGrid><Piece NumberOfPoints="90000000">', "would unpack"),
    "zeros.xyz.gz": (lambda: gzip.compress(b"0 0 0\n" * MEBIBYTE) * 50, "would unpack"),
    "zeros.3mf": (lambda: zipped("3D/3dmodel.model", b"", 33), "would unpack"),
    "doubling.3mf": (lambda: doubling_3mf(40), "places more parts"),
}


def refusal_and_peak(action, path):
    """The message with which `action` refuses the file, and the most bytes that were in use meanwhile."""
    tracemalloc.start()
    try:
        with pytest.raises(cj.InputError) as refusal:
            action(path)
        return str(refusal.value), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", GREEDY)
def test_a_file_is_refused_for_what_it_claims(tmp_path, name):
    needs_reader(name)
    make, reason = GREEDY[name]
    message, peak = refusal_and_peak(cj.read_shape, w.write(tmp_path / name, make()))
    assert reason in message and peak < 16 * MEBIBYTE


def test_an_archive_of_data_is_refused_for_what_it_claims(tmp_path):
    message, peak = refusal_and_peak(load, w.write(tmp_path / "data.zip", zipped("nut/a.xyz", b"", 33)))
    assert "limit of 200 times its size" in message and peak < 16 * MEBIBYTE


def test_an_array_that_is_not_used_costs_nothing(tmp_path):
    with zipfile.ZipFile(io.BytesIO(npz((9000, 9000), "<f8"))) as archive:
        header = archive.read("points.npy")
    with zipfile.ZipFile(stream := io.BytesIO(w.npz(points=w.CLOUD)), "a") as archive:
        archive.writestr("distances.npy", header)
    np.testing.assert_array_equal(w.read(tmp_path, "a.npz", stream.getvalue()).points, w.CLOUD)


def test_the_size_limit_holds_for_what_is_unpacked(tmp_path, monkeypatch):
    packed = gzip.compress(w.ascii_stl("part").encode())
    monkeypatch.setattr(limits, "MOST_BYTES", 2 * len(packed))
    with pytest.raises(cj.InputError, match="larger than the limit"):
        w.read(tmp_path, "a.stl.gz", packed)
