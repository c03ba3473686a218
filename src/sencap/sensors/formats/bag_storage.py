"""The containers of ROS messages behind one interface: ROS 1 bags, ROS 2 bags and MCAP."""

import weakref
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from sencap.sensors.reading import MAX_BYTES, check_size, one_line

Message = tuple[str, int, bytes]  # the topic, nanoseconds at which it was logged, and its bytes


class Topic(NamedTuple):
    type: str  # such as sensor_msgs/msg/PointCloud2
    ros1: bool  # serialised as in ROS 1, rather than as CDR
    messages: int


class Rosbag:
    """A .bag or .db3 file, or the folder of a ROS 2 bag."""

    def __init__(self, path: Path) -> None:
        from rosbags import rosbag1, rosbag2

        ros1 = path.is_file() and path.suffix.lower() == ".bag"
        self._reader: Any = (rosbag1 if ros1 else rosbag2).Reader(path)
        self._reader.open()
        weakref.finalize(self, self._reader.close)
        self.start, self.end = self._reader.start_time, self._reader.end_time
        self.topics = {
            name: Topic(info.msgtype or "", ros1, info.msgcount) for name, info in self._reader.topics.items()
        }

    def messages(self, topics: Collection[str], start: int) -> Iterator[Message]:
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        for connection, logged, data in self._reader.messages(connections, start or None):
            yield connection.topic, logged, data


class Mcap:
    """Read with the format's own library, because rosbags refuses the ROS 1 profile."""

    def __init__(self, path: Path) -> None:
        from mcap.reader import SeekingReader

        self._path = path
        with path.open("rb") as file:
            summary = SeekingReader(file, record_size_limit=MAX_BYTES).get_summary()
        if summary is None or summary.statistics is None:
            raise ValueError("it has no index")
        if any(chunk.uncompressed_size > MAX_BYTES for chunk in summary.chunk_indexes):
            raise ValueError("a chunk is larger than the limit of 1 GiB")
        self.start, self.end = summary.statistics.message_start_time, summary.statistics.message_end_time + 1
        self.topics: dict[str, Topic] = {}
        self._indexed = bool(summary.chunk_indexes)
        for key, channel in summary.channels.items():
            name = summary.schemas[channel.schema_id].name if channel.schema_id else ""
            if channel.message_encoding not in ("ros1", "cdr"):
                name = f"{name} in {channel.message_encoding}"
            count = summary.statistics.channel_message_counts.get(key, 0)
            count += self.topics[channel.topic].messages if channel.topic in self.topics else 0
            self.topics[channel.topic] = Topic(name, channel.message_encoding == "ros1", count)

    def messages(self, topics: Collection[str], start: int) -> Iterator[Message]:
        from mcap.reader import NonSeekingReader, SeekingReader

        with self._path.open("rb") as file:
            reader = (SeekingReader if self._indexed else NonSeekingReader)(file, record_size_limit=MAX_BYTES)
            for _, channel, message in reader.iter_messages(topics, starting_at=start, log_time_order=self._indexed):
                yield channel.topic, message.log_time, message.data


def open_storage(path: Path) -> Rosbag | Mcap:
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix:
        check_size(path, 1 << 50)
    try:
        return Mcap(path) if suffix == ".mcap" else Rosbag(path)
    except Exception as error:
        repair = {".bag": "rosbag reindex", ".mcap": "mcap recover"}.get(suffix, "ros2 bag reindex")
        raise ValueError(f"it is cut short or damaged, which `{repair}` may mend ({one_line(error)})") from error
