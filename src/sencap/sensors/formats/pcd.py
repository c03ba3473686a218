"""The Point Cloud Library's PCD."""

import io
import struct
from pathlib import Path

import numpy as np

from sencap.sensors.reading import MAX_BYTES, MAX_HEADER, Cloud, check_count

LZF_RATIO = 100  # LZF cannot pack tighter than 88 to 1


def read_pcd(path: Path) -> Cloud:
    """NumPy reads the plain encodings: pypcd4 refuses old versions and rounds text to float32."""
    with path.open("rb") as file:
        header = _header(file.read(MAX_HEADER), file)
        body = file.read()
    names, encoding = header["FIELDS"], header["DATA"][0].lower()
    repeats = [int(repeat) for repeat in header.get("COUNT", ["1"] * len(names))]
    count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * int(header["HEIGHT"][0])
    if not len(names) == len(repeats) == len(header["SIZE"]) == len(header["TYPE"]):
        raise ValueError("its header's FIELDS, SIZE, TYPE and COUNT differ in length")
    check_count(count)
    viewpoint = np.array(header.get("VIEWPOINT", [0, 0, 0])[:3], float).reshape(3)

    fields, stride, column = {}, 0, 0
    for name, kind, size, repeat in zip(names, header["TYPE"], header["SIZE"], repeats, strict=True):
        if kind.upper() not in ("F", "I", "U") or repeat < 0:
            raise ValueError(f"its field {name!r} has type {kind!r} and count {repeat}")
        fields[name] = (f"<{kind.lower()}{int(size)}", stride, column)
        stride, column = stride + int(size) * repeat, column + repeat
    formats, offsets, columns = zip(*fields.values(), strict=True)

    if encoding == "binary" or count == 0:
        check_count(count, len(body) // stride)
        layout = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": stride})
        return Cloud.from_fields(np.frombuffer(body, layout, count), viewpoint)
    if encoding == "ascii":
        check_count(count, len(body.strip()))
        table = np.loadtxt(io.BytesIO(body), usecols=columns, ndmin=2)
        check_count(count, len(table))
        return Cloud.from_fields(dict(zip(fields, table[:count].T, strict=True)), viewpoint)
    if encoding != "binary_compressed":
        raise ValueError(f"its DATA is {encoding!r}, not ascii, binary or binary_compressed")
    from pypcd4 import PointCloud

    packed, unpacked = struct.unpack_from("<II", body)
    if not count * stride <= unpacked <= min(LZF_RATIO * packed, MAX_BYTES) or packed > len(body) - 8:
        raise ValueError(f"its compressed data does not hold the {count:,} points that its header gives")
    return Cloud.from_fields(PointCloud.from_path(path).pc_data, viewpoint)


def _header(start: bytes, file: io.BufferedReader) -> dict[str, list[str]]:
    """The words after each keyword. Leaves `file` at the first point."""
    lines, header = io.BytesIO(start), {}
    for line in lines:
        keyword, *words = line.decode("utf-8-sig", "replace").split() or [""]
        header[keyword.upper()] = words
        if "DATA" in header:
            break
    if missing := [keyword for keyword in ("FIELDS", "SIZE", "TYPE", "DATA") if not header.get(keyword)]:
        raise ValueError(f"no PCD header with {missing[0]} in its first {MAX_HEADER >> 10} KiB")
    file.seek(lines.tell())
    return header
