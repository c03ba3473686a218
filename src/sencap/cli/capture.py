"""`sencap capture`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from sencap.cli.summary import summarise
from sencap.errors import InputError
from sencap.settings import EVERY_SENSOR, Settings

Value = TypeVar("Value")
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result in that folder.")]
Inputs = Annotated[
    list[Path],
    Argument(help="Folders of scans or keypoints, keypoint files, bags, pcaps, videos, or a folder of those."),
]
Fps = Annotated[
    list[str] | None,
    Option(metavar="[NAME=]RATE", help="The rate of numbered frames. Repeat it for sensors that differ."),
]
ImageSize = Annotated[list[str] | None, Option(metavar="[NAME=]WxH", help="Cameras' pixels. Guessed if not given.")]
Units = Annotated[list[str] | None, Option(metavar="[NAME=]UNIT", help="Of scans: m, cm, mm or ft.")]
Up = Annotated[
    list[str] | None, Option(metavar="[NAME=]AXIS", help="Which axis of scans is up: z, y, or -y for depth cameras.")
]
Layout = Annotated[
    list[str] | None, Option(metavar="[NAME=]LAYOUT", help="BODY_25 or BODY_25B, where the skeletons do not tell.")
]
Sensors = Annotated[str | None, Option(metavar="NAME,NAME", help="Use only these sensors, or topics of a bag.")]


def capture(
    inputs: Inputs,
    out: Annotated[Path, Option("--out", "-o", help="The folder for the result.")] = Path("out"),
    formats: Annotated[
        str | None, Option("--format", metavar="LIST", help="Also export these: glb, bvh, trc, c3d, csv.")
    ] = None,
    fps: Fps = None,
    offset: Annotated[
        list[str] | None, Option(metavar="NAME=SECONDS", help="A known offset to add to a sensor's times.")
    ] = None,
    image_size: ImageSize = None,
    units: Units = None,
    up: Up = None,
    layout: Layout = None,
    detector: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Your own 2D detector for video, in place of rtmlib.")
    ] = None,
    start: Annotated[float | None, Option(help="Where to start, in seconds on the reference's clock.")] = None,
    end: Annotated[float | None, Option(help="Where to end, in seconds on the reference's clock.")] = None,
    sensors: Sensors = None,
    max_range: Annotated[float, Option(help="Ignore points further than this many metres.")] = Settings.max_range,
    rate: Annotated[float | None, Option(help="Frames a second of the result. By default, the reference's.")] = None,
    rig: Annotated[Path | None, Option(help="A report.json whose sensor poses are taken as known.")] = None,
    height: Annotated[
        float | None, Option(help="The main person's height in metres, for scale without a LiDAR.")
    ] = None,
    refine: Annotated[bool, Option(help="Fit the bodies to all points and keypoints.")] = True,
    lookahead: Annotated[float | None, Option(help="Seconds of the future that the network may use.")] = None,
    tracker_steps: Annotated[int | None, Option(help="Steps of the trajectory tracker, 1 to 5.")] = None,
    weights: Annotated[Path | None, Option(help="A folder that `sencap train` wrote.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Capture everyone's motion from recordings. Example: sencap capture front/ cam.json --fps 10 -o out"""
    from sencap.pipeline import capture as run

    result = run(
        inputs,
        out=out,
        overwrite=overwrite,
        formats=formats.split(",") if formats else (),
        **input_settings(fps, image_size, units, up, layout, sensors),
        detector=detector,
        offset=_by_sensor("--offset", offset, float),
        start=start,
        end=end,
        max_range=max_range,
        rate=rate,
        rig=rig,
        height=height,
        refine=refine,
        lookahead=lookahead,
        tracker_steps=tracker_steps,
        weights=weights,
    )
    summarise(result, out)


def input_settings(
    fps: Fps, image_size: ImageSize, units: Units, up: Up, layout: Layout, sensors: Sensors
) -> dict[str, Any]:
    """The settings that say how files are read."""
    return {
        "fps": _by_sensor("--fps", fps, float),
        "image_size": _by_sensor("--image-size", image_size, _size),
        "units": _by_sensor("--units", units, str.lower),
        "up": _by_sensor("--up", up, str.lower),
        "layout": _by_sensor("--layout", layout, str.upper),
        "sensors": sensors.split(",") if sensors else None,
    }


def _by_sensor(option: str, texts: list[str] | None, parse: Callable[[str], Value]) -> dict[str, Value] | None:
    values = {}
    for text in texts or ():
        name, _, value = text.rpartition("=")
        try:
            values[name or EVERY_SENSOR] = parse(value)
        except ValueError as error:
            raise InputError(f"{option} {text}: cannot read {value!r}; see sencap capture --help") from error
    return values or None


def _size(text: str) -> tuple[int, int]:
    width, height = text.lower().split("x")
    return int(width), int(height)
