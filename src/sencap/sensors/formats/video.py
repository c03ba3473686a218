"""Video through PyAV: each frame upright, at its own time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sencap.sensors.formats.messages import MAX_PIXELS
from sencap.sensors.reading import check_size, one_line, reading
from sencap.sensors.source import Pictures, Source, Unavailable

# Not playlists, which would have FFmpeg open other files and addresses.
CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,asf"


def video_sources(path: Path) -> list[Source]:
    return [Source(path, "camera", partial(_pictures, path))]


@contextmanager
def _stream(path: Path) -> Iterator[tuple[Any, Any]]:
    try:
        import av
    except ImportError as error:
        raise Unavailable(f"{path}: video needs the extra: pip install 'sencap[video]'") from error
    with reading(path, "a video"):
        check_size(path, 1 << 50)
        with av.open(str(path.resolve()), options={"format_whitelist": CONTAINERS}) as container:
            if not container.streams.video:
                raise ValueError("it has no video stream")
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise ValueError(f"its frames have more than the limit of {MAX_PIXELS:,} pixels")
            yield container, stream


def _pictures(path: Path) -> Pictures:
    skipped: dict[Any, str] = {}
    with _stream(path) as (container, stream):
        stamps = [packet.dts if packet.pts is None else packet.pts for packet in container.demux(stream) if packet.size]
        if len(stamps) < stream.frames - 1 and "mp4" in container.format.name:
            skipped["end"] = f"{path}: cut short: it has {len(stamps):,} of its {stream.frames:,} frames"
        if not stamps or None in stamps:
            raise ValueError("it has no frames with times")
        times = np.unique(stamps) * float(stream.time_base)
    return Pictures(times=times, images=partial(_images, path, skipped), skipped=skipped)


def _images(path: Path, skipped: dict[Any, str]) -> Iterator[tuple[float, np.ndarray]]:
    with _stream(path) as (container, stream):
        from av import InvalidDataError

        for index, packet in enumerate(container.demux(stream)):
            try:
                frames = packet.decode()
            except InvalidDataError as error:
                skipped[index] = f"{path}: frame {index} is damaged: {one_line(error)}"
                continue
            for frame in frames:
                if frame.time is not None:
                    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield frame.time, np.ascontiguousarray(upright)
