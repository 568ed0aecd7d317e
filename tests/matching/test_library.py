import os
from unittest import mock

import numpy as np
import pytest

import composite_jax as cj
from composite_jax.matching import index, opinions
from composite_jax.storage.paths import cache_root
from experiments.simulated_scans import simulated_scan
from tests.data import writers as w
from tests.matching import parts
from tests.support import CLASSES, blob, command, rotation, table

MESHES = {
    **{f"screw{length}": parts.screw(length) for length in (16, 20, 25)},
    "bracket": parts.bracket(),
    "long_bracket": parts.bracket(66),
    "flange": parts.flange(),
    "pinned": parts.flange(pin=True),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSITE_JAX_CACHE", str(tmp_path / "cache"))
    for seed, (name, mesh) in enumerate(MESHES.items()):
        parts.save(tmp_path / f"parts/{name}.stl", mesh, seed)
    return tmp_path / "parts"


def scan_of(name, seed=0):
    return simulated_scan(cj.Shape(MESHES[name].vertices, MESHES[name].faces), np.random.default_rng(seed)) @ rotation(
        9
    )


def best(hits):
    return hits[0].file.stem, [hit.verdict for hit in hits[:2]]


def test_scans_and_meshes_find_their_part_and_its_pose(folder):
    names, library = ["screw20", "bracket", "pinned"], cj.Library(folder)
    found = library.search([scan_of("screw20"), scan_of("bracket"), MESHES["pinned"]], top=99)
    assert [best(hits) for hits in found] == [(name, ["same", "similar"]) for name in names]
    assert all(len(hits) == 7 and np.diff([hit.distance for hit in hits]).min() >= 0 for hits in found)
    matrix = found[1][0].matrix
    placed = scan_of("bracket")[3:] @ matrix[:3, :3].T + matrix[:3, 3]
    assert np.abs(cj.align(placed, found[1][0].file).matrix - np.eye(4)).max() < 0.1
    assert np.linalg.det(found[1][-1].matrix) == pytest.approx(1)


def test_a_missing_part_is_not_replaced_by_its_longer_brother(folder):
    (folder / "screw20.stl").unlink()
    (hits,) = cj.Library(folder).search(scan_of("screw20"))
    assert hits[0].file.stem.startswith("screw") and {hit.verdict for hit in hits} == {"similar"}


def test_real_size_counts_unless_any_size_is_allowed(folder):
    library, in_inches = cj.Library(folder), scan_of("bracket") / 25.4
    assert library.search(in_inches)[0][0].verdict == "similar"
    assert best(library.search(in_inches, any_size=True)[0]) == ("bracket", ["same", "similar"])


def test_only_what_changed_is_indexed_again(folder, caplog, monkeypatch):
    caplog.set_level("INFO", "composite_jax")

    def indexed():
        caplog.clear()
        cj.Library(folder)
        return [int(line.split()[1]) for line in caplog.messages if line.startswith("Indexed")]

    assert indexed() == [7] and indexed() == []
    before = (folder / "screw16.stl").stat()
    parts.save(folder / "screw16.stl", parts.screw(40), 0)
    os.utime(folder / "screw16.stl", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert indexed() == [1]
    monkeypatch.setattr(index, "VERSION", 0)
    assert indexed() == [7]
    next(cache_root().rglob("*.sqlite")).write_bytes(b"damaged" * 99)
    assert indexed() == [7]


def test_the_command_skips_bad_files(folder, tmp_path, capsys, caplog):
    w.write(folder / "broken.off", "OFF\n9 9 0\n")
    np.save(tmp_path / "scan", scan_of("bracket"))
    assert command("search", "--library", folder, tmp_path / "scan.npy", tmp_path / "absent.stl", "--top=2") == 1
    rows = table(capsys.readouterr().out)
    assert [(row["rank"], row["verdict"]) for row in rows] == [("1", "same"), ("2", "similar")]
    assert rows[0]["file"] == f"{folder}/bracket.stl" and "broken.off" in caplog.text and "absent.stl" in caplog.text
    assert command("search", "--library", tmp_path / "scan.npy", tmp_path / "scan.npy") == 1


def test_a_library_of_clouds_and_a_runs_opinion(model, segmenter, tmp_path):
    for name, axes in CLASSES.items():
        for seed in range(3):
            np.save(tmp_path / f"{name}{seed}", blob(seed, 600, np.multiply(axes, 1 + 0.15 * seed)))
    query = 9 * blob(7, 600, CLASSES["disc"]) @ rotation(0)
    for run in (None, model, segmenter, model):
        with mock.patch.object(opinions, "load", lambda _, run=run: run):
            (hits,) = cj.Library(tmp_path, run and "run").search(query, top=3)
        assert {hit.file.stem for hit in hits} == {"disc0", "disc1", "disc2"}
