"""Livox Viewer's CSV, which holds a whole recording: a Livox has no sweeps, so its points are cut by their times."""

from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sencap.sensors.formats.table import Table, find_table, parse_rows
from sencap.sensors.reading import Cloud, check_count, open_text, progress, reading
from sencap.sensors.source import Clouds

FRAME, SHORTEST = 0.1, 3  # seconds in a frame; a file of fewer frames than that is one scan
BLOCK = 5000  # lines


class _Frame(NamedTuple):
    place: int  # in the file, of the first block that has some of its points
    line: int
    blocks: int
    tick: int  # its start, in frames


def read_livox(path: Path) -> Clouds | None:
    """None if the file is any other table, or too short to cut."""
    with reading(path, "a scan"):
        if not path.stat().st_size or not {"lidar index", "timestamp"} <= set((table := find_table(path)).names):
            return None
        table = replace(table, columns=(*table.columns, table.names.index("timestamp")))
        frames: dict[int, _Frame] = {}
        with open_text(path) as file, progress(path.name, unit="line", unit_scale=True) as bar:
            line = len(list(islice(iter(file.readline, ""), table.skip)))
            place = file.tell()
            while lines := list(islice(iter(file.readline, ""), BLOCK)):
                ticks = _ticks(parse_rows(lines, replace(table, skip=line)))
                for tick in np.unique(ticks[np.isfinite(ticks)]).astype(int).tolist():
                    first = frames.get(tick, _Frame(place, line, 0, tick))
                    frames[tick] = first._replace(blocks=(line - first.line) // BLOCK + 1)
                    check_count(frames[tick].blocks * BLOCK)
                place, line = file.tell(), line + BLOCK
                bar.update(len(lines))
    if len(frames) < SHORTEST:
        return None
    ticks = np.array(sorted(frames))
    return Clouds(times=(ticks + 0.5) * FRAME, keys=[frames[tick] for tick in ticks], read=partial(_read, path, table))


def _ticks(rows: np.ndarray) -> np.ndarray:
    return rows[:, 3] // (FRAME * 1e9)


def _read(path: Path, table: Table, frame: _Frame) -> Cloud:
    with reading(path, "a scan"), open_text(path) as file:
        file.seek(frame.place)
        rows = parse_rows(list(islice(file, frame.blocks * BLOCK)), replace(table, skip=frame.line))
    rows = rows[_ticks(rows) == frame.tick]
    return Cloud(rows[:, :3], rows[:, 3])
