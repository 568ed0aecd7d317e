"""Files in the formats and layouts that users have, made from a small solid."""

import io
import json
import zipfile

import h5py
import numpy as np

import composite_jax as cj
from tests.support import blob, needs_reader

# An L-shaped prism. Its ends are concave, and a fan from their first corner would leave the outline.
OUTLINE = [(2, 1), (1, 1), (1, 3), (0, 3), (0, 0), (2, 0)]
VERTICES = np.array([(x, y, z) for z in (0, 1.5) for x, y in OUTLINE])
POLYGONS = [list(range(6)), list(range(6, 12)), *([i, (i + 1) % 6, (i + 1) % 6 + 6, i + 6] for i in range(6))]
ENDS = [(1, 2, 3), (1, 3, 4), (1, 4, 5), (1, 5, 0)]
TRIANGLES = np.array([*ENDS, *np.add(ENDS, 6), *(t for a, b, c, d in POLYGONS[2:] for t in ((a, b, c), (a, c, d)))])
AREA = 2 * 4 + 10 * 1.5
CLOUD = np.round(blob(0, 40).astype(float) * 50, 3)


def area(mesh):
    a, b, c = mesh.points[mesh.faces].swapaxes(0, 1)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


def rows(table, separator=" ", prefix=""):
    return "".join(prefix + separator.join(map(str, row)) + "\n" for row in table)


def counted(polygons):
    return rows([len(polygon), *polygon] for polygon in polygons)


def off(vertices=VERTICES, polygons=POLYGONS):
    return f"OFF\n{len(vertices)} {len(polygons)} 0\n{rows(vertices)}{counted(polygons)}"


def obj(vertices=VERTICES, polygons=POLYGONS):
    return rows(vertices, prefix="v ") + rows((np.add(polygon, 1) for polygon in polygons), prefix="f ")


def stl(vertices=VERTICES, triangles=TRIANGLES, header=b""):
    records = np.zeros(len(triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
    records["corners"] = vertices[triangles]
    return header.ljust(80, b" ") + np.uint32(len(triangles)).tobytes() + records.tobytes()


def ascii_stl(name):
    facets = (
        f"facet normal 0 0 0\nouter loop\n{rows(t, prefix='vertex ')}endloop\nendfacet\n" for t in VERTICES[TRIANGLES]
    )
    return f"solid {name}\n{''.join(facets)}endsolid {name}\n"


def ply(encoding, polygons=POLYGONS, vertices=VERTICES):
    header = (
        f"ply\nformat {encoding} 1.0\nelement vertex {len(vertices)}\n{rows('xyz', prefix='property double ')}"
        f"element face {len(polygons)}\nproperty list uchar int32 vertex_indices\nend_header\n"
    )
    if encoding == "ascii":
        return (header + rows(vertices) + counted(polygons)).encode()
    order = "<" if "little" in encoding else ">"
    faces = (bytes([len(polygon)]) + np.array(polygon, f"{order}i4").tobytes() for polygon in polygons)
    return b"".join([header.encode(), vertices.astype(f"{order}f8").tobytes(), *faces])


def vtk(vertices=VERTICES, polygons=POLYGONS):
    text = f"# vtk DataFile Version 3.0\npart\nASCII\nDATASET POLYDATA\nPOINTS {len(vertices)} double\n{rows(vertices)}"
    text += (
        f"POLYGONS {len(polygons)} {sum(len(p) + 1 for p in polygons)}\n{counted(polygons)}POINT_DATA {len(vertices)}\n"
    )
    for name, values in {"Potential": vertices[:, 0] - 1, "NormalPotential": -vertices[:, 1]}.items():
        text += f"SCALARS {name} float 1\nLOOKUP_TABLE default\n{rows(values[:, None])}"
    return text


def pcd(points, claimed=None):
    count = claimed or len(points)
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 8 8 8\nTYPE F F F\nCOUNT 1 1 1\n"
    return f"{header}WIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {count}\nDATA ascii\n{rows(points)}"


def threemf_model(objects="", items='<item objectid="1"/>', attributes="", vertices=VERTICES):
    """The prism is object 1, and `objects` follow it."""
    points = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in vertices)
    faces = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in TRIANGLES)
    return (
        f'<model xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" {attributes}><resources>'
        f'<object id="1"><mesh><vertices>{points}</vertices><triangles>{faces}</triangles></mesh></object>'
        f"{objects}</resources><build>{items}</build></model>"
    )


def components(number, contents):
    return f'<object id="{number}"><components>{contents}</components></object>'


def threemf(*model):
    """Takes the arguments of `threemf_model`."""
    kind = "http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        relation = f'<Relationship Target="/3D/3dmodel.model" Type="{kind}"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{relation}</Relationships>")
        archive.writestr("3D/3dmodel.model", threemf_model(*model))
    return buffer.getvalue()


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def read(folder, name, contents):
    """Writes the file and reads it, or skips the test if its format needs an extra that is missing."""
    needs_reader(name)
    return cj.read_shape(write(folder / name, contents))


def write_hdf5(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)


def stretched(seed):
    return VERTICES * np.random.default_rng(seed).uniform(0.5, 2, 3)


def modelnet40(root):
    for seed, (name, split) in enumerate((n, s) for n in ("bed", "cup") for s in ("train", "train", "test")):
        write(root / f"ModelNet40/{name}/{split}/{name}_{seed:04}.off", off(stretched(seed)).replace("OFF\n", "OFF"))


def mcb(root):
    for seed, (name, split) in enumerate((n, s) for n in ("gear", "pipe fitting") for s in ("train", "train", "test")):
        write(root / f"MCB_B/{split}/{name}/{seed:08}.obj", obj(stretched(seed)))


def scanobjectnn(root, labels=(0,) * 5 + (14,) * 5):
    files = [
        "main_split_nobg/{}_objectdataset",
        "main_split/{}_objectdataset",
        "main_split/{}_objectdataset_augmentedrot_scale75",
    ]
    for extra, file in enumerate(files):
        for split, own in {"training": labels, "test": [0] * (extra + 1)}.items():
            data = np.stack([blob(seed, 2048) for seed in range(len(own))])
            write_hdf5(
                root / "h5_files" / f"{file.format(split)}.h5", data=data, label=np.array(own), mask=data[..., 0] * 0
            )


def protein(root):
    ids = [f"{entry}abc_1:A:{chain}_model1" for entry in range(5) for chain in "AB"]
    write(root / "train_set.csv", "\ufeffprotein_id,class_id\n" + rows(zip(ids, [0, 2] * 5, strict=True), ","))
    for seed, name in enumerate(ids):
        write(root / f"train_set/{name.replace(':', '_')}.vtk", vtk(stretched(seed)))


def shapenetpart(root):
    write(root / "synsetoffset2category.txt", "Airplane\t02691156\nBag\t02773838\n")
    for split in ("train", "val", "test"):
        entries = [f"shape_data/{synset}/{split}{synset}" for synset in ("02691156", "02773838")]
        write(root / f"train_test_split/shuffled_{split}_file_list.json", json.dumps(entries))
        for entry, first in zip(entries, (0, 4), strict=True):
            points = blob([first, len(split)], 2100)
            write(
                root / f"{entry.removeprefix('shape_data/')}.txt",
                rows(np.c_[points, points, first + (points[:, 1] > 0)]),
            )


def dfaust(root):
    import torch

    for split, count in {"train": 4, "test": 1}.items():
        (root / split).mkdir(parents=True)
        for index in range(count):
            points = blob(index, 5000)
            torch.save(torch.tensor(points), root / split / f"model_{index}_pc.pt")
            torch.save(torch.tensor(np.where(points[:, 1] > 0, 21, 9)), root / split / f"model_{index}_labels.pt")
