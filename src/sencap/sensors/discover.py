"""From the paths that a user gives to recordings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sencap.errors import InputError
from sencap.records import Kind
from sencap.sensors import keypoints, scans
from sencap.sensors.recording import Recording, order_frames
from sencap.settings import Settings, for_sensor

MAX_SENSORS, MAX_DEPTH = 32, 3
SUPPORTED = f"{', '.join(scans.READERS)} scans, and COCO-results or OpenPose .json"


@dataclass(frozen=True)
class _Source:
    path: Path
    kind: Kind
    frames: dict[str, Any]  # by the label that holds each one's number


def open_recordings(paths: Sequence[Path], settings: Settings) -> list[Recording]:
    """The sensors in `paths`, the reference first: the first LiDAR, or else the first camera."""
    sources = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        found = list(_in_folder(path, MAX_DEPTH) if path.is_dir() else _in_file(path))
        if not found:
            cause = "the folder is empty" if path.is_dir() and not any(path.iterdir()) else "no sensor data found"
            raise InputError(f"{path}: {cause}; sencap reads {SUPPORTED}")
        sources += found
    if not 0 < len(sources) <= MAX_SENSORS:
        raise InputError(
            f"{len(sources)} sensors given, and it takes 1 to {MAX_SENSORS}; give a folder of scans as the folder"
        )
    names = _names(sources)
    settings.check_names(names)
    chosen = [
        (source, name) for source, name in zip(sources, names, strict=True) if name in (settings.sensors or names)
    ]
    recordings = [_recording(source, name, for_sensor(settings.fps, name)) for source, name in chosen]
    reference = next((recording for recording in recordings if recording.kind == "lidar"), recordings[0])
    return [reference, *(recording for recording in recordings if recording is not reference)]


def _recording(source: _Source, name: str, fps: float | None) -> Recording:
    if not source.frames:
        raise InputError(f"{source.path}: it is empty: the list holds no detections")
    order, times = order_frames(source.path, name, list(source.frames), fps)
    frames = list(source.frames.values())
    frames = [frames[index] for index in order]
    if source.kind == "lidar":
        return Recording(name, "lidar", source.path, times, frames, scans.read_scan)
    return Recording(name, "camera", source.path, times, keypoints.as_coco(source.path, frames))


def _in_file(path: Path) -> Iterator[_Source]:
    if path.suffix.lower() in scans.READERS:
        yield _Source(path, "lidar", {path.name: path})
    elif path.suffix.lower() == ".json":
        content = keypoints.read_json(path)
        if keypoints.is_openpose(content):
            yield _Source(path, "camera", {path.name: keypoints.openpose_people(path, content)})
        elif keypoints.is_coco(content):
            yield _Source(path, "camera", keypoints.coco_people(path, content))


def _in_folder(folder: Path, depth: int) -> Iterator[_Source]:
    """The folder's own scans and OpenPose files are each one sensor; then come the sensors among its other entries."""
    own: dict[Kind, dict[str, Any]] = {"lidar": {}, "camera": {}}
    others: list[_Source] = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        if entry.is_dir():
            others += _in_folder(entry, depth - 1) if depth > 1 else ()
        elif entry.suffix.lower() in scans.READERS:
            own["lidar"][entry.name] = entry
        else:
            for source in _in_file(entry):
                if list(source.frames) == [entry.name]:
                    own["camera"] |= source.frames
                else:
                    others.append(source)
    yield from (_Source(folder, kind, frames) for kind, frames in own.items() if frames)
    yield from others


def _names(sources: Sequence[_Source]) -> list[str]:
    """Each sensor's file or folder name, with as much of its path as tells it from the others."""
    paths = [source.path.resolve() for source in sources]
    parts = [
        (*path.parts[1:-1], path.name if path.is_dir() else path.stem, source.kind)
        for path, source in zip(paths, sources, strict=True)
    ]
    for source, whole in zip(sources, parts, strict=True):
        if parts.count(whole) > 1:
            raise InputError(f"{source.path}: given twice")
    names = [whole[-2] for whole in parts]
    for length in range(2, max(map(len, parts)) + 1):
        counts = Counter(names)
        for index, whole in enumerate(parts):
            if counts[names[index]] > 1:
                twins = sum(other[:-1] == whole[:-1] for other in parts) > 1
                names[index] = "/".join(whole[-length:] if twins else whole[-length - 1 : -1])
    return names
