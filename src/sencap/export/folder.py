"""The folder of results: people as .npz files, and the report."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sencap.body.model import Body
from sencap.errors import InputError
from sencap.records import Person

FORMAT_VERSION = 1
RESULT_FILE = re.compile(r"report\.json|view\.html|demo\.png|person_[0-9]{3,}\.npz")


def person_file(person: Person) -> str:
    return f"person_{person.id:03}.npz"


def check_destination(folder: Path, overwrite: bool, formats: Sequence[str] = ()) -> list[Path]:
    """The files of an earlier result in `folder`, which only `overwrite` allows."""
    if blocker := next((path for path in (folder, *folder.parents) if path.exists() and not path.is_dir()), None):
        raise InputError(f"{blocker}: is a file, and results need a folder")
    earlier = sorted(path for path in folder.glob("*") if RESULT_FILE.fullmatch(path.name))
    if earlier and not overwrite:
        raise InputError(
            f"{folder}: already holds a result ({earlier[0].name}); choose another folder, or add --overwrite"
        )
    return earlier


@contextmanager
def write_folder(folder: Path, overwrite: bool) -> Iterator[Path]:
    """A staging folder whose files take the place of any earlier result, once all of them are written."""
    earlier = check_destination(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".unfinished.", dir=folder) as staging:
        yield Path(staging)
        for path in earlier:
            path.unlink()
        for path in sorted(Path(staging).iterdir(), key=lambda path: path.name == "report.json"):
            path.replace(folder / path.name)


def write_person(path: Path, person: Person, rate: float, body: Body) -> None:
    arrays = ("times", "poses", "trans", "betas", "joints", "keypoints", "joint_error", "observed")
    labels: dict[str, Any] = {
        "mocap_framerate": round(rate, 3),
        "gender": "neutral",
        "body": body.name,
        "format_version": FORMAT_VERSION,
    }
    np.savez(path, **{name: getattr(person, name) for name in arrays} | labels)


def write_report(path: Path, report: dict[str, Any]) -> None:
    def plain(value: object) -> object:
        return value.item() if isinstance(value, np.generic) else str(value)

    path.write_text(json.dumps(report, indent=2, default=plain) + "\n", "utf-8")
