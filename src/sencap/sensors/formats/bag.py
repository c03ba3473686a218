"""A bag's topics as sensors, each on the clock of its own headers."""

import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sencap.errors import InputError
from sencap.sensors.formats.bag_storage import Message, open_storage
from sencap.sensors.formats.messages import cloud_reader, image_reader, stamp
from sencap.sensors.reading import one_line, progress, reading
from sencap.sensors.recording import allowance_for, in_order
from sencap.sensors.source import Clouds, Frames, Pictures, Source, Unavailable

SEEK_BEYOND = 2 * 10**9  # nanoseconds: a message further ahead is sought, and a nearer one is read up to
FIRST_LEAP = 5 * 10**7  # nanoseconds past damage at which reading is first tried again
CONVERT = "replay raw packets through the sensor's ROS driver and record its PointCloud2, or export them as PCD"


class _Key(NamedTuple):
    logged: int
    stamp: float


def bag_sources(path: Path) -> list[Source]:
    with reading(path, "a bag"):
        bag = _Bag(path)
    if not bag.names:
        types = ", ".join(sorted({topic.type for topic in bag.storage.topics.values() if topic.messages}))
        raise InputError(
            f"{path}: it has no PointCloud2, Livox, Velodyne or image topic, only {types or 'no messages'}; {CONVERT}"
        )
    return [
        Source(
            path, "lidar" if cloud_reader(bag.storage.topics[name].type) else "camera", partial(bag.load, name), name
        )
        for name in bag.names
    ]


class _Bag:
    def __init__(self, path: Path) -> None:
        self.path, self.storage, self.lock = path, open_storage(path), threading.Lock()
        self.damage: dict[Any, str] = {}
        self.names = [name for name, topic in self.storage.topics.items() if topic.messages and self._is_sensor(name)]

    def _is_sensor(self, name: str) -> bool:
        topic = self.storage.topics[name]
        if read_image := image_reader(topic.type):
            with suppress(Exception):  # which is reported when the topic is read
                return read_image(next(self.storage.messages([name], 0))[2], topic.ros1) is not None
        return bool(read_image or cloud_reader(topic.type))

    def key(self, message: Message) -> _Key:
        try:
            return _Key(message[1], stamp(message[2], self.storage.topics[message[0]].ros1))
        except (struct.error, IndexError):
            return _Key(message[1], 0.0)

    @cached_property
    def index(self) -> dict[str, list[_Key]]:
        """Headers' times are not in a bag's own index, so it is read once, for all topics. Damage is stepped over."""
        keys: dict[str, list[_Key]] = {name: [] for name in self.names}
        start, leap, total = 0, FIRST_LEAP, sum(self.storage.topics[name].messages for name in self.names)
        with progress(self.path.name, total=total, unit="message") as bar:
            while start < self.storage.end:
                try:
                    for message in self.storage.messages(self.names, start):
                        keys[message[0]].append(self.key(message))
                        start, leap = message[1], FIRST_LEAP
                        bar.update()
                    break
                except Exception as error:
                    if leap == FIRST_LEAP:
                        self.damage[start] = f"{self.path}: damaged after message {sum(map(len, keys.values())):,}"
                        self.damage[start] += f": {one_line(error)}"
                    start, leap = max(start, self.storage.start) + leap, leap + leap // 4
        return keys

    def damaged(self, start: int, end: int) -> bool:
        return any(start <= last_good < end for last_good in self.damage)

    def load(self, name: str) -> Frames:
        topic, keys = self.storage.topics[name], self.index[name]
        if not keys:
            raise InputError(next(iter(self.damage.values()), f"{self.path}: {name} has no messages"))
        times, notes = np.array([key.stamp for key in keys]), list[str]()
        if (~in_order(times)).sum() > allowance_for(len(keys)) or not times.any():
            times = np.array([key.logged / 1e9 for key in keys])
            notes.append("its headers' times do not rise, so the times at which the bag logged it are used")
        rising = in_order(times)
        skipped = self.damage | {
            keys[index]: f"{self.path}: message {index} of {name} is no later than the one before"
            for index in np.flatnonzero(~rising)
        }
        keys, cursor = [keys[index] for index in np.flatnonzero(rising)], _Cursor(self, name)
        frames: dict[str, Any] = {"times": times[rising], "skipped": skipped, "notes": tuple(notes)}
        if read_cloud := cloud_reader(topic.type):
            return Clouds(keys=keys, read=partial(cursor.read, read_cloud), **frames)
        read_image = image_reader(topic.type)
        assert read_image is not None

        def images() -> Iterator[tuple[float, np.ndarray]]:
            for time, key in zip(frames["times"], keys, strict=True):
                try:
                    image = cursor.read(read_image, key)
                except InputError as error:
                    skipped[key] = str(error)
                    if len(skipped) > allowance_for(len(keys)):
                        raise Unavailable(str(error)) from error
                    continue
                if image is not None:
                    yield time, image

        return Pictures(images=images, **frames)


class _Cursor:
    """A place in one topic. The topics of a bag share its reader, so they take turns."""

    def __init__(self, bag: _Bag, name: str) -> None:
        self._bag, self._name = bag, name
        self._messages: Iterator[Message] = iter(())
        self._at: int | None = None

    def read(self, unpack: Callable[[bytes, bool], Any], key: _Key) -> Any:
        with reading(f"{self._bag.path}: {self._name} at {key.logged / 1e9:.3f} s", "a message"):
            with self._bag.lock:
                at = self._at
                if at is None or not 0 < key.logged - at < SEEK_BEYOND or self._bag.damaged(at, key.logged):
                    self._messages = self._bag.storage.messages([self._name], key.logged)
                self._at = None
                data = next(message[2] for message in self._messages if self._bag.key(message) == key)
                self._at = key.logged
            return unpack(data, self._bag.storage.topics[self._name].ros1)
