"""Velodyne packets in a pcap or pcapng file. Each sender is a sensor."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sencap.sensors.reading import Cloud, check_size, one_line, progress, reading
from sencap.sensors.recording import in_order
from sencap.sensors.source import Clouds, Source
from sencap.sensors.velodyne import PACKET, Sweep, Sweeper, decode, pieces

LONGEST_RECORD = 1 << 20
# From IPv4's source address, through UDP's destination port and its length of 1214, to the first block's flag.
_DATAGRAM = re.compile(rb"(....)......(..)\x04\xbe..(?=\xff\xee)", re.DOTALL)


class _Place(NamedTuple):
    offset: int  # of the record with a sweep's first packet
    piece: int
    packets: int


class _File(io.BufferedReader):
    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= LONGEST_RECORD:
            raise ValueError("a record's length is impossible")
        return super().read(size)


def pcap_sources(path: Path) -> list[Source]:
    """Reads the file once, to find where each sweep starts."""
    sweepers: dict[bytes, Sweeper] = defaultdict(Sweeper)
    found: dict[bytes, list[tuple[float, _Place]]] = defaultdict(list)
    skipped: dict[Any, str] = {}

    def note(sender: bytes, sweeps: list[Sweep]) -> None:
        for sweep in sweeps:
            found[sender].append((sweep.time, _Place(sweep.packets[0].tag, sweep.packets[0].piece, len(sweep.packets))))

    with reading(path, "a pcap"), progress(path.name, total=path.stat().st_size, unit="B", unit_scale=True) as bar:
        check_size(path, 1 << 50)
        offset = 0
        try:
            for offset, time, sender, data in _packets(path):
                if sweeps := sweepers[sender].push(time, data, offset):
                    note(sender, sweeps)
                    bar.update(offset - bar.n)
        except Exception as error:
            if not found:
                raise
            skipped["end"] = f"{path}: cut short or damaged after byte {offset:,}: {one_line(error)}"
        for sender, sweeper in sweepers.items():
            note(sender, sweeper.flush())
        if not found:
            raise ValueError("it holds no Velodyne packets; convert other makers' packets to PCD with their own tools")
    return [
        Source(path, "lidar", partial(_clouds, path, sender, sweeps, skipped), _address(sender) * (len(found) > 1))
        for sender, sweeps in found.items()
    ]


def _address(sender: bytes) -> str:
    return f"{'.'.join(map(str, sender[:4]))}:{int.from_bytes(sender[4:])}"


def _packets(path: Path, start: int = 0) -> Iterator[tuple[int, float, bytes, bytes]]:
    """Each data packet's offset, time of arrival, sender and payload."""
    import dpkt

    with _File(io.FileIO(path)) as file:
        records = dpkt.pcap.UniversalReader(file)
        offset = file.seek(start) if start else file.tell()
        for time, frame in records:
            if datagram := _DATAGRAM.search(frame, 0, 100):
                if len(data := frame[datagram.end() : datagram.end() + PACKET]) < PACKET:
                    raise ValueError("a packet is incomplete")
                yield offset, float(time), datagram[1] + datagram[2], data
            offset = file.tell()


def _clouds(path: Path, sender: bytes, sweeps: list[tuple[float, _Place]], skipped: dict[Any, str]) -> Clouds:
    sizes = np.array([place.packets for _, place in sweeps])
    times = np.array([time for time, _ in sweeps])
    whole = np.ones(len(sweeps), bool)
    whole[[0, -1]] = sizes[[0, -1]] >= 0.9 * np.median(sizes) - 1  # recordings start and stop in mid-sweep
    rising = in_order(times)
    whole |= not (whole & rising).any()
    skipped = skipped | {
        sweeps[index][1]: f"{path}: sweep {index} is no later than the one before" for index in np.flatnonzero(~rising)
    }
    keys = [sweeps[index][1] for index in np.flatnonzero(whole & rising)]
    notes = (
        () if whole.all() else (f"of its {len(sweeps)} sweeps, the unfinished ones at the start or end are left out",)
    )
    read = partial(_read, path, sender)
    return Clouds(times=times[whole & rising], keys=keys, read=read, skipped=skipped, notes=notes)


def _read(path: Path, sender: bytes, place: _Place) -> Cloud:
    with reading(f"{path} at byte {place.offset:,}", "Velodyne packets"):
        parts = (part for *_, who, data in _packets(path, place.offset) if who == sender for part in pieces(data))
        return decode(islice(parts, place.piece, place.piece + place.packets))
