"""Legacy VTK and VTP, through VTK itself."""

import re
import threading
from pathlib import Path
from typing import Any

import numpy as np

from composite_jax.data.files.columns import check_count
from composite_jax.data.shape import Shape, check_indices
from composite_jax.errors import InputError, optional_import

_COUNTS = re.compile(
    rb"^(POINTS|POLYGONS|CELLS|VERTICES|LINES|TRIANGLE_STRIPS|POINT_DATA|CELL_DATA)((?: +\d+)+)", re.MULTILINE
)
_MESSAGES = threading.Lock()  # VTK has one window for them.


def _vtk(module: str) -> Any:
    return optional_import(f"vtkmodules.{module}", "vtk")


def read_vtk(path: Path) -> Shape:
    to_numpy = _vtk("util.numpy_support").vtk_to_numpy
    dataset = _read_dataset(path)
    if dataset is None or not hasattr(dataset, "GetPoints") or dataset.GetPoints() is None:
        raise InputError("holds no points")
    data = dataset.GetPointData()
    arrays = {array.GetName(): to_numpy(array) for i in range(data.GetNumberOfArrays()) if (array := data.GetArray(i))}
    return Shape(
        to_numpy(dataset.GetPoints().GetData()).astype(np.float64),
        _triangles(dataset),
        None if data.GetNormals() is None else to_numpy(data.GetNormals()),
        {name: np.array(values) for name, values in arrays.items() if values.ndim == 1},
    )


def _read_dataset(path: Path) -> Any:
    """VTK allocates what a header claims, and only logs what goes wrong."""
    data = path.read_bytes()
    if path.suffix.lower() == ".vtp":
        reader = _vtk("vtkIOXML").vtkXMLPolyDataReader()
        # Compressed data can be a thousand times smaller than its points.
        claims = [(int(n), 1000 * len(data), "points") for n in re.findall(rb'NumberOf\w+="\s*(\d+)', data)]
    else:
        reader = _vtk("vtkIOLegacy").vtkDataSetReader()
        reader.ReadAllScalarsOn()
        claims = [(max(map(int, n.split())), len(data), name.decode().lower()) for name, n in _COUNTS.findall(data)]
    for claim in claims:
        check_count(*claim)
    core = _vtk("vtkCommonCore")
    with _MESSAGES:
        core.vtkLogger.SetStderrVerbosity(core.vtkLogger.VERBOSITY_OFF)
        previous, window = core.vtkOutputWindow.GetInstance(), core.vtkStringOutputWindow()
        core.vtkOutputWindow.SetInstance(window)
        reader.SetFileName(str(path))
        reader.Update()
        core.vtkOutputWindow.SetInstance(previous)
    if message := window.GetOutput().strip():
        raise InputError(f"is cut short or damaged ({message.splitlines()[:2][-1].rpartition('): ')[2][:120]})")
    return reader.GetOutput()


def _triangles(dataset: Any) -> np.ndarray:
    """The surface's triangles, as rows of the data set's own points."""
    to_numpy = _vtk("util.numpy_support").vtk_to_numpy
    original = np.arange(dataset.GetNumberOfPoints())
    cells = dataset.GetPolys() if dataset.IsA("vtkPolyData") else getattr(dataset, "GetCells", lambda: None)()
    if cells is not None and cells.GetNumberOfCells():
        check_indices(to_numpy(cells.GetConnectivityArray()), len(original))
    if not dataset.IsA("vtkPolyData"):
        surface = _vtk("vtkFiltersGeometry").vtkDataSetSurfaceFilter()
        surface.PassThroughPointIdsOn()
        surface.SetInputData(dataset)
        surface.Update()
        dataset = surface.GetOutput()
        if not dataset.GetNumberOfPoints():
            return np.zeros((0, 3), np.int64)
        original = to_numpy(dataset.GetPointData().GetArray("vtkOriginalPointIds"))
    triangles = _vtk("vtkFiltersCore").vtkTriangleFilter()
    triangles.SetInputData(dataset)
    triangles.Update()
    return original[to_numpy(triangles.GetOutput().GetPolys().GetConnectivityArray())].reshape(-1, 3)
