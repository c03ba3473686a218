"""Bare arrays: NumPy's .npy, and the .bin of KITTI and nuScenes."""

from pathlib import Path

import numpy as np

from sencap.sensors.reading import Cloud, check_count

MOST_COLUMNS = 16


def read_npy(path: Path) -> Cloud:
    array = np.lib.format.open_memmap(path, "r")  # which unpickles nothing, and checks the header against the size
    if array.dtype.names:
        check_count(array.size)
        return Cloud.from_fields(np.array(array))
    if array.dtype.kind not in "fiu" or array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= MOST_COLUMNS:
        raise ValueError(f"it holds {array.dtype} of shape {array.shape}, not a row of x, y, z for each point")
    check_count(array.size // array.shape[-1])
    return Cloud(np.array(array[..., :3], float).reshape(-1, 3))


def read_bin(path: Path) -> Cloud:
    """KITTI's four float32 values a point, or nuScenes' five, of which the last is a beam's number."""
    size = path.stat().st_size
    check_count(size // 20)
    values = np.fromfile(path, "<f4")
    beams = values[4::5]
    numbered = size % 20 == 0 and len(beams) > 16 and all(_are_beams(some) for some in (beams[:64], beams))
    columns = 5 if numbered or path.name.lower().endswith(".pcd.bin") else 4
    if size % (4 * columns):
        raise ValueError(f"its {size:,} bytes are not a whole number of points of {columns} float32 values")
    points = values.reshape(-1, columns)[:, :3]
    sizes = np.abs(points[:: 1 + len(points) // 2000])
    if np.mean((sizes > 1e8) & (sizes < np.inf)) > 0.01:
        raise ValueError("its bytes are not float32 coordinates")
    return Cloud(points)


def _are_beams(values: np.ndarray) -> bool:
    return bool((values == values.round().clip(0, 255)).all())
