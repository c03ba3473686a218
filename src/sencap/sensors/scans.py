"""LiDAR scans: one reader for each format."""

import struct
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sencap.errors import InputError

MAX_POINTS, MAX_BYTES = 10_000_000, 1 << 30
TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time")


@dataclass(frozen=True)
class Scan:
    points: np.ndarray  # (N, 3), finite and not at the origin
    moments: np.ndarray | None = None  # (N,), from -0.5 at the start of the sweep to 0.5 at its end


def _read_pcd(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    from pypcd4 import PointCloud

    with path.open("rb") as file:
        lines = [line.split() for line in file.read(4096).splitlines()]
    header = {line[0].upper(): line[1:] for line in reversed(lines) if line}
    if b"POINTS" not in header or b"DATA" not in header:
        raise ValueError("no PCD header")
    count = int(header[b"POINTS"][0])
    if count > MAX_POINTS or count * sum(map(int, header.get(b"COUNT", [1]))) * 4 > MAX_BYTES:
        raise ValueError(f"its header gives {count:,} points, over the limit of {MAX_POINTS:,} points or 1 GiB")
    data = np.atleast_1d(PointCloud.from_path(path).pc_data)
    if len(data) != count:
        raise ValueError(f"it holds {len(data):,} of the {count:,} points that its header gives")
    fields = {name.lower(): data[name] for name in data.dtype.names or ()}
    if not fields.keys() >= set("xyz"):
        raise ValueError("it has no x, y and z fields")
    return np.column_stack([fields[axis] for axis in "xyz"]), next(
        (fields[n] for n in TIME_FIELDS if n in fields), None
    )


def _read_bin(path: Path) -> tuple[np.ndarray, None]:
    """KITTI's four float32 values a point, or nuScenes' five."""
    columns, size = 5 if path.name.lower().endswith(".pcd.bin") else 4, path.stat().st_size
    if size % (4 * columns):
        raise ValueError(f"its {size:,} bytes are not a whole number of points of {columns} float32 values")
    points = np.fromfile(path, "<f4").reshape(-1, columns)[:, :3]
    if np.mean(np.isfinite(points) & (np.abs(points) > 1e8)) > 0.01:
        raise ValueError("its bytes are not float32 coordinates")
    return points, None


READERS: dict[str, Callable[[Path], tuple[np.ndarray, np.ndarray | None]]] = {".pcd": _read_pcd, ".bin": _read_bin}


def read_scan(path: Path) -> Scan:
    try:
        if not 0 < (size := path.stat().st_size) <= MAX_BYTES:
            raise ValueError("it is larger than the limit of 1 GiB" if size else "it is empty")
        with warnings.catch_warnings(action="ignore"):
            points, times = READERS[path.suffix.lower()](path)
        if len(points) > MAX_POINTS:
            raise ValueError(f"it has {len(points):,} points, over the limit of {MAX_POINTS:,}")
    except (OSError, ValueError, LookupError, RuntimeError, TypeError, struct.error) as error:
        raise InputError(f"{path}: cannot be read as a scan: {' '.join(str(error).split())[:200]}") from error
    with np.errstate(invalid="ignore"):
        size = np.abs(points, dtype=float) @ np.ones(3)
    real = (size > 0) & (size < np.inf)
    points = (points if real.all() else points[real]).astype(float)
    if times is None or not len(points) or not 0 < np.ptp(times := times[real].astype(float)) < np.inf:
        return Scan(points)
    return Scan(points, (times - times.min()) / np.ptp(times) - 0.5)
