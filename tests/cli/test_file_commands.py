import json
import re

import jax
import numpy as np
import pytest

import composite_jax as cj
from composite_jax.cli.outputs import path_cell, text_cell
from composite_jax.inference.export import export
from tests.data import writers as w
from tests.support import CLASSES, TINY, blob, by_form_alone, command, python, table, tiny_config, write_pack


@pytest.fixture
def folder(tmp_path):
    for seed, (name, axes) in enumerate(CLASSES.items()):
        w.write(tmp_path / "shapes" / f"{name}.xyz", w.rows(blob(seed, 100 + 50 * seed, axes)))
    w.write(tmp_path / "shapes/broken.off", "OFF\n9 9 0\n")
    return tmp_path / "shapes"


def test_predict_skips_a_bad_file_and_says_so(model, folder, capsys, caplog):
    assert command("predict", folder, model=model) == 1
    rows = table(capsys.readouterr().out)
    assert [(row["file"], row["label"]) for row in rows] == [(f"{folder}/{name}.xyz", name) for name in CLASSES]
    assert float(rows[0]["probability"]) == pytest.approx(model.predict(rows[0]["file"]).max(), abs=1e-4)
    assert "broken.off" in caplog.text
    assert command("predict", rows[0]["file"], model=model) == 0


def test_embed_writes_names_beside_embeddings(model, folder):
    assert command("embed", folder, "--output", folder / "out.npz", model=model) == 1
    stored = np.load(folder / "out.npz")
    np.testing.assert_array_equal(stored["embeddings"], model.embed(stored["files"].tolist()))
    assert len(stored["files"]) == 3


def test_winding_units_and_format_do_not_change_a_meshes_answer(model, tmp_path):
    vertices, flipped = w.stretched(0), np.random.default_rng(0).permuted(w.TRIANGLES, axis=1)
    files = [
        w.write(tmp_path / "a.off", w.off(vertices, w.TRIANGLES)),
        w.write(tmp_path / "b.obj", w.obj(vertices * 1e3 + 5e6, flipped)),
    ]
    first, second = by_form_alone(model).predict(files)
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_every_point_gets_a_label_in_csv_and_in_ply(segmenter, tmp_path, capsys):
    points = blob(5, 300, CLASSES["rod"]).astype(float)[np.r_[0:300, 0:9]] + 5e6
    file = w.write(tmp_path / "rod.xyz", w.rows(points))
    command("predict", file, "--head=joint", model=segmenter)
    labels = [int(row["label"]) for row in table(capsys.readouterr().out)]
    assert len(labels) == 309 and (labels == np.where(points[:, 2] > 5e6, 700, 3)).mean() > 0.9
    command("predict", file, "--head=joint", "--output", tmp_path / "out", model=segmenter)
    written = cj.read_shape(tmp_path / "out/rod.xyz.labelled.ply")
    np.testing.assert_array_equal(written.points, points)
    assert written.scalars["label"].tolist() == labels and len(set(written.scalars["red"])) == 2


def test_text_that_looks_like_a_formula_stays_text():
    assert [text_cell(text) for text in ("=1+1", "@x", "-3", "nut")] == ["'=1+1", "'@x", "-3", "nut"]
    assert path_cell("=a.stl") == "./=a.stl"


def test_an_export_runs_with_jax_alone_on_any_batch(model, tmp_path):
    export(model, tmp_path / "model.jax")
    clouds = np.stack([blob(seed, 150) * 3 + 1 for seed in range(5)])
    np.save(tmp_path / "clouds.npy", clouds)
    script = (
        "import sys, json, jax, numpy; model = jax.export.deserialize(bytearray(open(sys.argv[1], 'rb').read()));"
        "print(json.dumps(model.call(numpy.load(sys.argv[2])).tolist())); assert 'flax' not in sys.modules"
    )
    result = python("-c", script, tmp_path / "model.jax", tmp_path / "clouds.npy")
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(json.loads(result.stdout), model.predict(clouds), atol=1e-4)
    assert json.loads((tmp_path / "model.jax.json").read_text())["class_names"] == list(CLASSES)
    few = clouds[:2, :70].copy()  # Fewer than the run keeps.
    few[0, :3], few[1, :20] = [[40, 0, 0], [0, 9, 0], [0, 9, 0.1]], -20  # Strays, and points without a return.
    artifact = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes()))
    np.testing.assert_allclose(artifact.call(few), model.predict(few), atol=1e-4)


def test_an_exported_segmenter_labels_points_in_their_order(segmenter, tmp_path):
    export(segmenter, tmp_path / "model.jax")
    artifact, cloud = jax.export.deserialize(bytearray((tmp_path / "model.jax").read_bytes())), blob(0, 300)
    np.testing.assert_array_equal(np.array([3, 700])[artifact.call(cloud[None])[0].argmax(1)], segmenter.segment(cloud))


def test_the_report_is_self_contained_and_escapes_names(tmp_path):
    pack = write_pack(tmp_path / "pack", classes=dict.fromkeys(["<script>", "a&b", "$x^$"], (1, 1, 1)))
    page = (cj.train(tiny_config(pack), tmp_path / "run", TINY).workdir / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "taken for" in page
    assert page.index("&plusmn;") < page.index("<h2>")
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:"}


def test_top_gives_runners_up(model, folder, capsys):
    assert command("predict", folder / "rod.xyz", "--top=2", model=model) == 0
    rows, chances = table(capsys.readouterr().out), model.predict(folder / "rod.xyz")[0]
    assert [row["label"] for row in rows] == [model.class_names[n] for n in np.argsort(-chances)[:2]]
    assert command("predict", folder / "rod.xyz", "--top=0", model=model) == 1
