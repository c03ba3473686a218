"""ROS messages as clouds and images. Only the definitions here are used: rosbags would compile those in a file."""

import io
import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from sencap.sensors.reading import Cloud, check_count
from sencap.sensors.velodyne import decode, pieces

MAX_PIXELS = 1 << 26
FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"), 1))
# Pillow's mode and raw mode for each encoding, and the bytes in a pixel. Of YUV, the brightness is enough.
ENCODINGS = {
    "rgb8": ("RGB", "RGB", 3), "bgr8": ("RGB", "BGR", 3), "8uc3": ("RGB", "BGR", 3), "rgba8": ("RGB", "RGBX", 4),
    "bgra8": ("RGB", "BGRX", 4), "mono8": ("L", "L", 1), "8uc1": ("L", "L", 1), "yuv422": ("L", "L;16", 2),
    "uyvy": ("L", "L;16", 2), "yuv422_yuy2": ("L", "L;16B", 2), "yuyv": ("L", "L;16B", 2),
    **{f"bayer_{order}8": ("L", "L", 1) for order in ("rggb", "bggr", "gbrg", "grbg")},
}  # fmt: skip
DEPTHS = ("16uc1", "16sc1", "32fc1", "mono16")
PANORAMA = 6  # an image this many times wider than it is high is a LiDAR's picture of its own scan
_VELODYNE = {
    "velodyne_msgs/msg/VelodynePacket": "builtin_interfaces/Time stamp\nuint8[1206] data",
    "velodyne_msgs/msg/VelodyneScan": "std_msgs/Header header\nvelodyne_msgs/VelodynePacket[] packets",
}


def stamp(data: bytes, ros1: bool) -> float:
    """A header's time. Four bytes come first: ROS 1's sequence number, or CDR's byte order."""
    seconds, nanoseconds = struct.unpack_from("<II" if ros1 or data[1] & 1 else ">II", data, 4)
    return seconds + nanoseconds / 1e9


@cache
def _types(ros1: bool) -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, definition in _VELODYNE.items():
        store.register(get_types_from_msg(definition, name))
    return store


def _message(data: bytes, ros1: bool, name: str) -> Any:
    return (_types(ros1).deserialize_ros1 if ros1 else _types(ros1).deserialize_cdr)(data, name)


def _point_cloud(data: bytes, ros1: bool) -> Cloud:
    message = _message(data, ros1, "sensor_msgs/msg/PointCloud2")
    height, width, step = message.height, message.width, message.point_step
    check_count(height * width, len(message.data) // max(step, 1))
    if not height * width:
        return Cloud(np.zeros((0, 3)))
    padded = width * step < message.row_step <= len(message.data) // height
    strides, order = (message.row_step if padded else width * step, step), "><"[not message.is_bigendian]
    fields: dict[str, np.ndarray] = {
        field.name: np.ndarray(
            (height, width), order + FIELD_TYPES[field.datatype], message.data, field.offset, strides
        )
        for field in message.fields
        if field.datatype in FIELD_TYPES and field.offset < step
    }
    return Cloud.from_fields(fields)


def _livox(data: bytes, ros1: bool) -> Cloud:
    """Unpacked here, since rosbags would make an object of every point. CDR pads to 8 bytes, and a point to 20."""
    start = 16 + struct.unpack_from("<I", data, 12)[0]  # past the header's frame name
    start += 16 if ros1 else 16 + (4 - start) % 8  # past the time base, the count and the device
    count, step = struct.unpack_from("<I", data, start)[0], 19 if ros1 else 20
    check_count(count, (len(data) - start - 3) // step)
    layout = np.dtype([("offset_time", "<u4"), ("x", "<f4"), ("y", "<f4"), ("z", "<f4")])
    return Cloud.from_fields(np.ndarray(count, layout, data, start + 4, (step,)))


def _velodyne(data: bytes, ros1: bool) -> Cloud:
    packets = _message(data, ros1, "velodyne_msgs/msg/VelodyneScan").packets
    return decode(part for packet in packets for part in pieces(packet.data.tobytes()))


def _image(data: bytes, ros1: bool) -> np.ndarray | None:
    from PIL import Image

    message = _message(data, ros1, "sensor_msgs/msg/Image")
    if message.encoding.lower() in DEPTHS or message.width > PANORAMA * message.height:
        return None
    if message.encoding.lower() not in ENCODINGS:
        raise ValueError(f"its encoding is {message.encoding!r}; republish it as rgb8, or as JPEG")
    mode, raw, depth = ENCODINGS[message.encoding.lower()]
    if not 0 < message.width * message.height * depth <= len(message.data):
        raise ValueError("it is cut short of the pixels that its header gives")
    image = Image.frombytes(mode, (message.width, message.height), message.data.tobytes(), "raw", raw, message.step)
    if message.encoding.startswith("bayer"):  # each square of four holds every colour
        image = image.reduce(2).resize(image.size)
    return np.array(image.convert("RGB"))


def _compressed_image(data: bytes, ros1: bool) -> np.ndarray | None:
    from PIL import Image

    message = _message(data, ros1, "sensor_msgs/msg/CompressedImage")
    if any(mark in message.format.lower() for mark in ("depth", "16uc1", "mono16")):
        return None
    with Image.open(io.BytesIO(message.data), formats=("JPEG", "PNG")) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"an image has more than the limit of {MAX_PIXELS:,} pixels")
        return np.array(image.convert("RGB"))


def cloud_reader(message_type: str) -> Callable[[bytes, bool], Cloud] | None:
    name = message_type.replace("/msg/", "/")
    if name.startswith("livox") and name.endswith("/CustomMsg"):  # each generation of driver has its own package
        return _livox
    return {"sensor_msgs/PointCloud2": _point_cloud, "velodyne_msgs/VelodyneScan": _velodyne}.get(name)


def image_reader(message_type: str) -> Callable[[bytes, bool], np.ndarray | None] | None:
    """The reader gives RGB (H, W, 3), or None for what is no photograph, such as depth."""
    readers = {"sensor_msgs/Image": _image, "sensor_msgs/CompressedImage": _compressed_image}
    return readers.get(message_type.replace("/msg/", "/"))
