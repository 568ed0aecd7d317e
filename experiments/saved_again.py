"""How far a run's answers move when a mesh is saved again as a float32 STL file, in another pose and unit.

    python -m experiments.saved_again WORKDIR FOLDER

The run should have been trained on rotated shapes, as `custom` is. The probabilities of others depend on the pose.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import composite_jax as cj
from experiments import measuring


def saved_again(file: Path, copy: Path, subdivide: bool, rng: np.random.Generator) -> Path:
    shape = cj.read_shape(file)
    mesh = trimesh.Trimesh(shape.points, rng.permutation(shape.faces), process=False)
    mesh = mesh.subdivide() if subdivide else mesh
    mesh.vertices = (Rotation.random(rng=rng).apply(np.array(mesh.vertices)) + mesh.scale * rng.normal(size=3)) / 25.4
    mesh.export(copy)
    return copy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shapes", type=int, default=100)
    args = parser.parse_args()

    model, rng = cj.load(args.workdir), np.random.default_rng(0)
    meshes = sorted(file for file in args.folder.rglob("*") if file.suffix.lower() in (".stl", ".off", ".obj"))
    files = [meshes[row] for row in rng.permutation(len(meshes))[: args.shapes]]
    embeddings, chances = model.embed(files), model.predict(files)
    for subdivide in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            copies = [saved_again(file, Path(folder, f"{n}.stl"), subdivide, rng) for n, file in enumerate(files)]
            moves = np.linalg.norm(model.embed(copies) - embeddings, axis=1) / np.linalg.norm(embeddings, axis=1)
            again = model.predict(copies)
        measuring.show({
            "subdivided": subdivide,
            "median": f"{np.median(moves):.1e}",
            "share_above_1e-3": float(np.mean(moves > 1e-3)),
            "largest": float(moves.max()),
            "largest_change_of_probability": float(np.abs(again - chances).max()),
            "share_above_0.1": float(np.mean(np.abs(again - chances).max(1) > 0.1)),
            "changed_classes": int((again.argmax(1) != chances.argmax(1)).sum()),
        })  # fmt: skip


if __name__ == "__main__":
    main()
