"""PLY's vertices. NumPy reads them: trimesh refuses files with mixed polygons, and plyfile is under the GPL."""

import io
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sencap.sensors.reading import MAX_HEADER, Cloud, check_count

ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
TYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4",
    "double": "f8", "int8": "i1", "uint8": "u1", "int16": "i2", "uint16": "u2", "int32": "i4", "uint32": "u4",
    "int64": "i8", "uint64": "u8", "float32": "f4", "float64": "f8",
}  # fmt: skip


class _Element(NamedTuple):
    name: str
    rows: int
    properties: dict[str, list[np.dtype]]  # one type; for a list, those of its length and of its items


def read_ply(path: Path) -> Cloud:
    content = path.read_bytes()
    end = re.search(rb"\nend_header[ \t\r]*\n", content[:MAX_HEADER])
    if end is None:
        raise ValueError(f"no PLY header in its first {MAX_HEADER >> 10} KiB")
    encoding, (*earlier, vertices) = _header(content[: end.start()].decode("utf-8-sig", "replace"))
    body, count = content[end.end() :], vertices.rows
    check_count(count)
    if any(len(types) > 1 for types in vertices.properties.values()):
        raise ValueError("its vertices hold lists")
    if encoding == "ascii" and count:
        skip = sum(element.rows for element in earlier)
        rows = list(islice(filter(bytes.strip, io.BytesIO(body)), skip, skip + count))
        check_count(count, len(rows))
        table = np.loadtxt(rows, usecols=range(len(vertices.properties)), ndmin=2)  # float64, whatever the header says
        return Cloud.from_fields(dict(zip(vertices.properties, table.T, strict=True)))
    layout, start = np.dtype([(name, types[0]) for name, types in vertices.properties.items()]), 0
    for element in earlier:
        start = _past(element, body, start)
    check_count(count, (len(body) - start) // layout.itemsize)
    return Cloud.from_fields(np.frombuffer(body, layout, count, start))


def _header(text: str) -> tuple[str, list[_Element]]:
    """The encoding, and the elements as far as the vertices."""
    encoding, elements = "", list[_Element]()
    for line in text.lower().splitlines():
        match line.split():
            case ["format", word, *_] if word in ORDERS:
                encoding = word
            case ["element", name, count] if count.isdigit():
                elements.append(_Element(name, int(count), {}))
            case ["property", "list", *kinds, name] | ["property", *kinds, name] if encoding and elements:
                if not kinds or not set(kinds) <= set(TYPES) or name in elements[-1].properties:
                    raise ValueError(f"its property {name!r} is repeated or has an unknown type")
                elements[-1].properties[name] = [np.dtype(ORDERS[encoding] + TYPES[kind]) for kind in kinds]
    names = [element.name for element in elements if element.properties]
    if "vertex" not in names:
        raise ValueError("its header has no known format, or no vertices")
    return encoding, [element for element in elements if element.properties][: names.index("vertex") + 1]


def _past(element: _Element, body: bytes, at: int) -> int:
    """Where a binary element that starts `at` ends. Lists differ in length, so it has to be walked."""
    if element.rows > len(body):
        raise ValueError(f"it is cut short of the {element.rows:,} of {element.name!r} that its header gives")
    for _ in range(element.rows):
        for first, *item in element.properties.values():
            at += first.itemsize + (abs(int(np.frombuffer(body, first, 1, at)[0])) * item[0].itemsize if item else 0)
    return at
