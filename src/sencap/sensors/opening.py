"""From a source and the settings to a recording: its times, its axes, its keypoints' layout."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from sencap.errors import InputError
from sencap.sensors.axes import find_axes
from sencap.sensors.detect import detect
from sencap.sensors.layouts import LAYOUTS, ByFrame, choose_layout
from sencap.sensors.reading import Cloud
from sencap.sensors.recording import Recording, allowance_for, order_frames
from sencap.sensors.source import Clouds, Detections, Frames, Pictures, Source
from sencap.settings import Settings, for_sensor

SAMPLES = 7  # scans that may be read to check the axes


def open_source(source: Source, name: str, settings: Settings, cache: Path | None = None) -> Recording:
    frames = source.load()
    if isinstance(frames, Pictures):
        frames = detect(source, frames, cast("str | None", settings.detector), cache)
    order, times = frame_times(source, name, frames, for_sensor(settings.fps, name))
    if isinstance(frames, Clouds):
        details = lidar_details(source, name, frames, order, settings)
    else:
        assert isinstance(frames, Detections)
        details = camera_details(source, name, frames, order, settings)
    allowance = allowance_for(len(frames) + len(frames.skipped))
    return Recording(name, source.kind, source.path, times, skipped=frames.skipped, allowance=allowance, **details)


def frame_times(source: Source, name: str, frames: Frames, fps: float | None) -> tuple[np.ndarray, np.ndarray]:
    """The order of the frames, and their times in that order."""
    if frames.times is None:
        return order_frames(source.path, name, frames.labels, fps)
    return np.arange(len(frames)), frames.times


def lidar_details(source: Source, name: str, clouds: Clouds, order: np.ndarray, settings: Settings) -> dict[str, Any]:
    keys = [clouds.keys[index] for index in order]

    def samples() -> Iterator[Cloud]:
        for index in np.unique(np.linspace(0, len(keys) - 1, SAMPLES).astype(int)):
            with suppress(InputError):  # reported when the frame's turn comes
                yield clouds.read(keys[index])

    axes = find_axes(source.path, name, samples(), settings)
    return {
        "frames": keys,
        "read": lambda key: axes.scan(clouds.read(key)),
        "file_from_scan": axes.file_from_scan,
        "notes": clouds.notes + axes.notes,
    }


def camera_details(
    source: Source, name: str, found: Detections, order: np.ndarray, settings: Settings
) -> dict[str, Any]:
    size: tuple[int, int] | None = found.image_size or for_sensor(settings.image_size, name)
    points, owners = found.points, found.owners
    if found.fractions:
        if size is None:
            raise InputError(f"{source.path}: YOLO's points are fractions of the image; give --image-size {name}=WxH")
        points = points * np.array([*size, 1], np.float32)
    elif points.any() and max(points[..., :2].max(), -points[..., :2].min()) <= 2:
        raise InputError(f"{source.path}: keypoints must be in pixels, and these are all between -2 and 2")
    layout = LAYOUTS[points.shape[1]][choose_layout(source.path, points, for_sensor(settings.layout, name))]
    points = points[np.ix_(owners.argsort(kind="stable"), layout)]
    counts = np.bincount(owners, minlength=len(found))
    spans = np.column_stack([counts.cumsum() - counts, counts.cumsum()])[order]
    return {
        "frames": ByFrame(points[:, :17], spans),
        "feet": ByFrame(points[:, 17:], spans) if points[:, 17:].any() else None,
        "image_size": size,
        "notes": found.notes,
    }
