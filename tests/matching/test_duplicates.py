import zipfile
from pathlib import Path

import numpy as np
import pytest
import trimesh

from composite_jax.main import main
from composite_jax.matching.allowances import rounding_allowance
from composite_jax.matching.groups import Space, matching_pairs
from composite_jax.matching.sampled import Match
from tests.data import writers as w
from tests.matching import parts
from tests.support import command, needs_reader, rotation, table


@pytest.fixture
def pairs(capsys):
    def found(*arguments):
        assert command("duplicates", *arguments) == 0
        rows = table(capsys.readouterr().out)
        return {(Path(r["file_a"]).stem, Path(r["file_b"]).stem): (r["verdict"], float(r["scale"])) for r in rows}

    return found


def test_facets_are_forgiven_and_small_real_differences_are_not(tmp_path, pairs):
    meshes = {
        "coarse": parts.screw(sections=14),
        "fine": parts.screw(sections=90),
        "longer": parts.screw(20.05, sections=14),  # By less than its facets sag.
        "hexagonal": parts.screw(sections=6),
        **{f"flange{n}": parts.flange() for n in range(3)},
        **{f"pinned{n}": parts.flange(pin=True) for n in range(2)},
    }
    for seed, (name, mesh) in enumerate(meshes.items()):
        parts.save(tmp_path / f"{name}.stl", mesh, seed)
    flanges = [("flange0", "flange1"), ("flange0", "flange2"), ("flange1", "flange2")]
    assert pairs(tmp_path) == dict.fromkeys([("coarse", "fine"), *flanges, ("pinned0", "pinned1")], ("same", 1))


def test_a_tolerance_forgives_so_much_and_does_not_add_up(tmp_path, pairs):
    for thickness in (2, 3, 4):
        parts.save(tmp_path / f"{thickness}.stl", trimesh.creation.box((90, 60, thickness)), thickness)
    assert pairs(tmp_path) == {}
    assert pairs(tmp_path, "--tolerance=0.7") == {("2", "3"): ("same", 1), ("3", "4"): ("same", 1)}
    assert command("duplicates", tmp_path, "--tolerance=nan") == 1


def test_the_scale_takes_the_first_file_to_the_second(tmp_path, pairs):
    parts.save(tmp_path / "inches.stl", parts.bracket(), 1, 1 / 25.4)
    parts.save(tmp_path / "mm.stl", parts.bracket(), 2)
    assert pairs(tmp_path) == {("inches", "mm"): ("rescaled", pytest.approx(25.4))}


def test_rounded_text_is_forgiven_and_round_measures_are_not_taken_for_it(tmp_path, pairs):
    mesh = parts.bracket()
    for seed, digits in ((1, 2), (2, 9)):
        w.write(tmp_path / f"{seed}.off", w.off((mesh.vertices @ rotation(seed).T).round(digits), mesh.faces.tolist()))
    assert pairs(tmp_path) == {("1", "2"): ("same", 1)}
    assert rounding_allowance(trimesh.creation.box((3000, 50, 6)).vertices, 1500, 3) < 0.1


def test_samplings_of_one_part_are_the_same_size(tmp_path, pairs):
    parts.save(tmp_path / "mesh.stl", parts.bracket(), 0)
    for seed, scale in enumerate((1, 1, 1, 1.1)):
        np.save(
            tmp_path / str(seed),
            trimesh.sample.sample_surface(parts.bracket(), 1024, seed=seed)[0] @ rotation(seed) * scale,
        )
    found = pairs(tmp_path)
    assert len(found) == 10
    assert all((verdict == "rescaled") == ("3" in pair) for pair, (verdict, _) in found.items())


def test_many_copies_take_few_comparisons():
    asked, designs = [], np.arange(600) % 3

    def compare(a, b):
        asked.append((a, b))
        return Match(0.001, 1, False) if designs[a] == designs[b] else None

    space = Space(np.arange(600), np.random.default_rng(0).normal(designs[:, None], 0.01, (600, 8)))
    found = matching_pairs(range(600), [space], compare, chains=True)
    assert len(found) == 3 * 200 * 199 // 2 and len(asked) < 12 * 600


def test_the_reported_near_copies(reference, tmp_path, pairs):
    zipfile.ZipFile(reference / "reported/near_copies.zip").extractall(tmp_path)
    names = sorted(file.stem for file in tmp_path.rglob("*.stl"))
    twins = [(a, b) for a in names for b in names if a < b and a.split(".")[0] == b.split(".")[0]]
    expected = {(a, b): kind if (kind := b.split(".")[1]).isalpha() else "same" for a, b in twins}
    assert {pair: verdict for pair, (verdict, _) in pairs(tmp_path).items()} == expected


@pytest.mark.slow
def test_step_files_match_their_stl_twins(reference, pairs):
    needs_reader("any.step")
    files = [file for file in (reference / "data/formats/cad").iterdir() if file.suffix.lower() in (".step", ".stl")]
    assert set(pairs(*files)) == {(file.stem, file.stem) for file in files}


def test_duplicates_are_same_rescaled_or_mirrored(tmp_path, capsys):
    chiral = w.VERTICES + np.outer(w.VERTICES[:, 2] * w.VERTICES[:, 0], [0, 0, 0.4])
    spiked = np.r_[chiral, [[0, 3, 0], [0, 4.5, 0], [0, 3, 1.5]]]
    shapes = {
        "part.off": w.off(chiral, w.TRIANGLES),
        "posed.stl": w.stl(chiral @ rotation(0).T + 9),
        "inches.obj": w.obj(chiral @ rotation(1).T / 25.4, w.TRIANGLES),
        "mirror.off": w.off(chiral * [-1, 1, 1], w.TRIANGLES),
        "with_fin.off": w.off(spiked, [*w.TRIANGLES, [12, 13, 14]]),
        "symmetric.off": w.off(),
        "symmetric_mirror.off": w.off(w.VERTICES * [-1, 1, 1] @ rotation(2).T),
    }
    # With more shapes than are compared with each, the descriptors have to find the pairs.
    shapes |= {f"other_{n}.off": w.off(w.VERTICES * [1, 1.3 + 0.4 * (n % 4), 1.5 + n // 4]) for n in range(16)}
    for name, contents in shapes.items():
        w.write(tmp_path / name, contents)
    assert main(["duplicates", str(tmp_path)]) == 0
    rows = table(capsys.readouterr().out.replace(f"{tmp_path}/", ""))
    assert {(row["file_a"], row["file_b"]): row["verdict"] for row in rows} == {
        ("part.off", "posed.stl"): "same",
        ("inches.obj", "part.off"): "rescaled",
        ("inches.obj", "posed.stl"): "rescaled",
        ("inches.obj", "mirror.off"): "mirrored",
        ("mirror.off", "part.off"): "mirrored",
        ("mirror.off", "posed.stl"): "mirrored",
        ("symmetric.off", "symmetric_mirror.off"): "same",
    }


@pytest.mark.slow
def test_duplicates_pairs_all_the_reference_meshes(reference, model, capsys):
    ordinary = [
        file for file in (reference / "inputs/ordinary").iterdir() if file.name.lower().startswith(("off", "stl"))
    ]
    command("duplicates", *ordinary, reference / "inputs/different", model=model)
    rows = table(capsys.readouterr().out)
    assert len(rows) == len(ordinary) * (len(ordinary) + 1) // 2
    assert all((row["verdict"] == "mirrored") == row["file_b"].endswith("mirrored.stl") for row in rows)
    assert not any("without_post" in row["file_b"] for row in rows)
