"""Tables of numbers as text."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np


def write_rows(path: Path, header: str, columns: Sequence[tuple[np.ndarray, int]], separator: str) -> None:
    """`header`, then a line for each row of the blocks of columns, each (T, ...) with its number of decimals."""
    blocks = [values.reshape(len(values), -1) for values, _ in columns]
    formats = [f"%.{decimals}f" for block, (_, decimals) in zip(blocks, columns, strict=True) for _ in block.T]
    with path.open("wb") as file:
        file.write(header.encode() + b"\n")
        np.savetxt(file, np.hstack(blocks), formats, separator)
