"""Legacy VTK, VTP and VTU, through VTK itself."""

import contextlib
import math
import re
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.files.opening import ShapeFile
from composite_jax.data.files.polygons import Triangles, triangulate, with_triangles
from composite_jax.data.files.text import as_declared_float32, plain_numbers, read_text
from composite_jax.data.files.vtk_claims import check_legacy_claims, check_xml_claims
from composite_jax.data.shape import Shape, check_indices
from composite_jax.errors import InputError, optional_import

_XML_READERS = {".vtp": "vtkXMLPolyDataReader", ".vtu": "vtkXMLUnstructuredGridReader"}
_LEGACY_FLOAT_POINTS = re.compile(rb"(\nPOINTS\s+\d+\s+)float")
_XML_FLOAT_POINTS = re.compile(rb'(<Points>\s*<DataArray(?=[^>]*format="ascii")[^>]*type=")Float32')
_NUMBERS = "numbers in the file"
_MESSAGES = threading.Lock()  # VTK has one window for them.


def _vtk(module: str) -> Any:
    return optional_import(f"vtkmodules.{module}", "vtk")


def _to_numpy(array: Any) -> np.ndarray:
    return np.array(_vtk("util.numpy_support").vtk_to_numpy(array))


def read_vtk(file: ShapeFile) -> Shape:
    """Reads a mesh or a cloud with the values of its points and cells. A mesh of solid cells gives its surface."""
    stored = file.path.read_bytes()
    if xml_reader := _XML_READERS.get(file.path.suffix.lower()):
        check_xml_claims(stored, file.disk_bytes)
        reader = getattr(_vtk("vtkIOXML"), xml_reader)()
        data, widened = _XML_FLOAT_POINTS.subn(rb"\1Float64", stored)
        data = data if b"<AppendedData" in data else _with_plain_numbers(data)
    else:
        data, widened = stored, 0
        if re.search(rb"[\r\n]\s*ASCII\s", stored[:2000].replace(b"\0", b""), re.IGNORECASE):
            data, widened = _LEGACY_FLOAT_POINTS.subn(rb"\1double", _as_plain_text(file.path))
        check_legacy_claims(data)
        data = _without_repeated_headings(data)
        reader = _vtk("vtkIOLegacy").vtkDataSetReader()
        reader.ReadAllScalarsOn()
    dataset = _read_dataset(reader, data)
    if dataset is None or not dataset.IsA("vtkPointSet") or not dataset.GetNumberOfPoints():
        raise InputError("holds no points")
    points = _to_numpy(dataset.GetPoints().GetData()).astype(np.float64)
    normals = dataset.GetPointData().GetNormals()
    cloud = Shape(
        as_declared_float32(points) if widened else points,
        normals=None if normals is None else _to_numpy(normals),
        scalars=_scalars(dataset.GetPointData()),
    )
    cell_values = _scalars(dataset.GetCellData())
    return with_triangles(cloud, _triangles(dataset, points), dataset.GetNumberOfCells(), cell_values)


def _as_plain_text(path: Path) -> bytes:
    """Returns a text file in the one encoding, and with the line ends and spaces, that VTK understands."""
    text = plain_numbers(read_text(path))
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ").encode()


def _with_plain_numbers(data: bytes) -> bytes:
    return plain_numbers(data.decode("latin-1")).encode("latin-1")


def _without_repeated_headings(data: bytes) -> bytes:
    """Some writers head every array with POINT_DATA or CELL_DATA, and VTK takes each heading only once in a row."""
    previous = b""

    def once(heading: re.Match[bytes]) -> bytes:
        nonlocal previous
        is_repeat, previous = heading[0] == previous, heading[0]
        return b"" if is_repeat else heading[0]

    return re.sub(rb"\n(?:POINT|CELL)_DATA +\d+", once, data)


@contextlib.contextmanager
def _refusing_on_messages() -> Iterator[None]:
    """VTK only logs what goes wrong, and carries on."""
    core = _vtk("vtkCommonCore")
    with _MESSAGES:
        core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
        previous, window = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
        core.vtkOutputWindow.SetInstance(window)
        try:
            yield
        finally:
            core.vtkOutputWindow.SetInstance(previous)
    if window.GetOutput().strip():
        raise InputError("is cut short or damaged: its contents do not match its headings and counts")


def _read_dataset(reader: Any, data: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "shape")).write_bytes(data)
        with _refusing_on_messages():
            reader.SetFileName(str(path))
            reader.Update()
    return reader.GetOutput()


def _scalars(attributes: Any) -> dict[str, np.ndarray]:
    arrays = (attributes.GetArray(number) for number in range(attributes.GetNumberOfArrays()))
    return {
        a.GetName(): _to_numpy(a) for a in arrays if a and a.GetNumberOfComponents() == 1 and not a.IsA("vtkBitArray")
    }


def _filtered(algorithm: Any, dataset: Any) -> Any:
    with _refusing_on_messages():
        algorithm.SetInputData(dataset)
        algorithm.Update()
    return algorithm.GetOutput()


def _check_cells(dataset: Any) -> None:
    """VTK's filters follow indices without looking."""
    if dataset.IsA("vtkStructuredGrid"):
        low, high = np.reshape(dataset.GetExtent(), (3, 2)).T
        if math.prod((high - low + 1).tolist()) != dataset.GetNumberOfPoints():
            raise InputError("is damaged: its dimensions do not match its number of points")
        return
    for cells in (dataset.GetPolys(), dataset.GetStrips()) if dataset.IsA("vtkPolyData") else (dataset.GetCells(),):
        if cells is not None and cells.GetNumberOfConnectivityIds():
            check_indices(_to_numpy(cells.GetConnectivityArray()), dataset.GetNumberOfPoints())


def _triangles(dataset: Any, points: np.ndarray) -> Triangles:
    """Returns the surface's triangles as rows of the data set's own points, and the cell that each came from."""
    _check_cells(dataset)
    counts = (dataset.GetPointData(), len(points)), (dataset.GetCellData(), dataset.GetNumberOfCells())
    for attributes, count in counts:
        # The filters' own record of where points came from is wrong for curved cells.
        numbers = _vtk("util.numpy_support").numpy_to_vtk(np.arange(count, dtype=np.float64), deep=True)
        numbers.SetName(_NUMBERS)
        attributes.Initialize()
        attributes.AddArray(numbers)
    if not dataset.IsA("vtkPolyData"):
        dataset = _filtered(_vtk("vtkFiltersGeometry").vtkDataSetSurfaceFilter(), dataset)
    splitter = _vtk("vtkFiltersCore").vtkTriangleFilter()
    splitter.PassVertsOff()
    splitter.PassLinesOff()
    surface = _filtered(splitter, dataset)
    if not surface.GetNumberOfPolys():
        return triangulate(points, [])
    rows, cells = (
        _to_numpy(attributes.GetArray(_NUMBERS)).round().astype(np.int64)
        for attributes in (surface.GetPointData(), surface.GetCellData())
    )
    moved = np.abs(points[rows.clip(0, len(points) - 1)] - _to_numpy(surface.GetPoints().GetData()))
    if (moved > 1e-6 * np.nanmax(np.abs(points))).any():
        raise InputError("has curved cells whose surface does not run through their points; save it with linear cells")
    return Triangles(rows[_to_numpy(surface.GetPolys().GetConnectivityArray())].reshape(-1, 3), cells)
