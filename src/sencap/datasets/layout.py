"""Taking things out of a dataset's files, with errors that say what was expected and what was found."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sencap.errors import InputError

ANY = -1  # an axis of any length


def unexpected(where: Path | str, expected: str, found: str) -> InputError:
    return InputError(f"{where}: expected {expected}, found {found}")


def listing(names: Iterable[Any]) -> str:
    shown = sorted(ascii(str(name)[:40])[1:-1] for name in names)
    return ", ".join(shown[:10]) + (f" and {len(shown) - 10} more" if len(shown) > 10 else "") or "nothing"


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with {listing(value)}"
    return f"a list of {len(value)}" if isinstance(value, list) else f"a value of type {type(value).__name__}"


def find(folder: Path, *patterns: str) -> list[Path]:
    """The paths that match the first of the patterns that has any."""
    for pattern in patterns:
        if paths := sorted(folder.glob(pattern)):
            return paths
    while not folder.is_dir():
        folder, patterns = folder.parent, tuple(f"{folder.name}/{pattern}" for pattern in patterns)
    raise unexpected(folder, " or ".join(patterns), listing(path.name for path in folder.iterdir()))


def numbered(folder: Path, pattern: str) -> dict[int, Path]:
    """The files that match, by the last number in their names."""
    files = {number_in(path.stem, path): path for path in find(folder, pattern)}
    return dict(sorted(files.items()))


def number_in(name: str, where: Path) -> int:
    if not (numbers := re.findall(r"\d+", name)):
        raise unexpected(where, "a name with a number in it", repr(name))
    return int(numbers[-1])


def entry(record: Any, key: str, where: Path) -> Any:
    if not isinstance(record, dict) or key not in record:
        raise unexpected(where, f"a dict with {key!r}", describe(record))
    return record[key]


def rows(value: Any, what: str, where: Path, count: int | None = None) -> list[Any]:
    """A list of at least `count` items, cut to that many."""
    if not (isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim)):
        raise unexpected(where, f"a list of {what}", describe(value))
    if len(value) < (count or 0):
        raise unexpected(where, f"{count} of {what}", str(len(value)))
    return list(value[:count])


def array(record: Any, key: str, shape: tuple[int, ...], where: Path, finite: bool = True) -> np.ndarray:
    return shaped(entry(record, key, where), repr(key), shape, where, finite)


def shaped(value: Any, what: str, shape: tuple[int, ...], where: Path, finite: bool = True) -> np.ndarray:
    """Numbers of this shape. Extra leading axes of length 1 are dropped, and an empty list is a table of no rows."""
    expected = f"{what} of shape ({', '.join('n' if size == ANY else str(size) for size in shape)})"
    try:
        values = np.asarray(value)
        values = values if values.dtype.kind == "f" else values.astype(float)
    except (TypeError, ValueError) as error:
        raise unexpected(where, expected, describe(value)) from error
    if not values.size and shape.count(ANY) == 1 and shape[0] == ANY:
        return values.reshape(0, *shape[1:])
    while values.ndim > len(shape) and len(values) == 1:
        values = values[0]
    if values.ndim != len(shape) or any(size not in (ANY, got) for size, got in zip(shape, values.shape, strict=True)):
        raise unexpected(where, expected, f"shape {values.shape}")
    if finite and not np.isfinite(values).all():
        raise unexpected(where, f"finite values in {what}", "NaN or infinity")
    return values


def coco_keypoints(value: Any, what: str, where: Path) -> np.ndarray:
    """Pixels and confidences (17, 3), all zero if there are none. Values after the third are passed over."""
    if value is None or not len(rows(value, f"keypoints in {what}", where)):
        return np.zeros((17, 3))
    points = shaped(value, what, (17, ANY), where, finite=False)
    if points.shape[1] < 2:
        raise unexpected(where, f"{what} of shape (17, 3)", f"shape {points.shape}")
    points = np.column_stack([points, np.ones(17)])[:, :3]
    return np.where(np.isfinite(points).all(1, keepdims=True), points, 0)


def rigid(poses: np.ndarray, what: str, where: Path) -> np.ndarray:
    """Check that matrices (..., 4, 4) are a rotation and a shift."""
    turns = poses[..., :3, :3]
    if not (np.allclose(turns @ turns.mT, np.eye(3), atol=0.02) and np.allclose(poses[..., 3, :], (0, 0, 0, 1))):
        raise unexpected(where, f"a rotation and a shift in {what}", "another kind of matrix")
    return poses
