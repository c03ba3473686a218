"""2D keypoints from COCO results and OpenPose files, as COCO's 17 points: x, y and confidence."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sencap.errors import InputError

MAX_BYTES, MAX_PEOPLE = 1 << 29, 200
# Where each layout keeps COCO's points, by how many points it has.
LAYOUTS = {
    17: {"COCO": list(range(17))},
    18: {"COCO-18": [0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10]},
    25: {"BODY_25": [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9, 13, 10, 14, 11], "BODY_25B": list(range(17))},
    26: {"Halpe-26": list(range(17))},
    133: {"COCO-WholeBody": list(range(17))},
}


def read_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of 512 MiB for JSON")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {f'not valid JSON: {error}' if path.stat().st_size else 'it is empty'}") from error


def is_openpose(content: Any) -> bool:
    return isinstance(content, dict) and "people" in content and "format_version" not in content


def is_coco(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(item, dict) and "keypoints" in item for item in content[:1])


def openpose_people(path: Path, content: dict[str, Any]) -> list[np.ndarray]:
    try:
        lists = [person.get("pose_keypoints_2d", person.get("pose_keypoints")) for person in content["people"]]
    except (TypeError, AttributeError) as error:
        raise InputError(f"{path}: 'people' is not a list of OpenPose's people") from error
    return [_points(path, values) for values in lists if values != []]


def coco_people(path: Path, content: list[Any]) -> dict[str, list[np.ndarray]]:
    """The people in each image, by its id."""
    frames: dict[str, list[np.ndarray]] = {}
    for index, item in enumerate(content):
        if not isinstance(item, dict) or not item.keys() >= {"image_id", "keypoints"}:
            raise InputError(f"{path}: entry {index} lacks 'image_id' or 'keypoints'")
        image = item["image_id"]
        label = str(int(image)) if isinstance(image, float) and image.is_integer() else str(image)
        frames.setdefault(label, []).append(_points(path, item["keypoints"]))
    return frames


def _points(path: Path, values: Any) -> np.ndarray:
    try:
        points = np.array(values, float).reshape(-1, 3)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"{path}: keypoints must be numbers in threes: x, y, confidence") from error
    if len(points) not in LAYOUTS:
        raise InputError(
            f"{path}: {len(points)} keypoints a person is no known layout ({', '.join(map(str, LAYOUTS))})"
        )
    found = (np.abs(points) < 1e6).all(1) & points[:, :2].any(1) & (points[:, 2] > 0)
    return np.where(found[:, None], points, 0)


def as_coco(path: Path, frames: Sequence[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each frame's people as one array (people, 17, 3)."""
    people = [person for frame in frames for person in frame]
    if max(map(len, frames)) > MAX_PEOPLE:
        raise InputError(f"{path}: a frame has more than the limit of {MAX_PEOPLE} people")
    if len({len(person) for person in people}) > 1:
        raise InputError(f"{path}: its people have different numbers of keypoints")
    if not people:
        return [np.zeros((0, 17, 3))] * len(frames)
    points = np.array(people)
    if 0 < np.abs(points[..., :2]).max() <= 2:
        raise InputError(f"{path}: keypoints must be in pixels, and these are all between -2 and 2")
    return np.split(points[:, _layout(path, points)], np.cumsum([len(frame) for frame in frames])[:-1])


def _layout(path: Path, points: np.ndarray) -> list[int]:
    """Of layouts with equally many points, the one under which the five points of the face lie close together."""
    layouts = LAYOUTS[points.shape[1]]
    if len(layouts) == 1 or not points.any():
        return next(iter(layouts.values()))

    def extent(chosen: np.ndarray) -> np.ndarray:
        found = chosen[..., 2:] > 0
        return (
            (chosen[..., :2].max(1, where=found, initial=-1e6) - chosen[..., :2].min(1, where=found, initial=1e6))
            .max(1)
            .clip(0)
        )

    (best, order), (other, _) = sorted((extent(points[:, order[:5]]).sum(), order) for order in layouts.values())
    if other < 1.5 * best or other == 0:
        raise InputError(f"{path}: its points fit {' and '.join(layouts)} equally well; convert them to COCO results")
    return order
