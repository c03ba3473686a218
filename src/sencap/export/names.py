"""The names in a result's folder. They come from ids and numbers alone, never from a sensor's name."""

import re

REPORT, PAGE, POINTS, SCENE = "report.json", "view.html", "points.npz", "scene.glb"
DEMO_PICTURE = "demo.png"
UNFINISHED = "sencap-unfinished"  # the folder for a run's pieces while an earlier result is still in place

CORE_FILE = re.compile(r"report\.json|view\.html|points\.npz|demo\.png|person_.*\.npz|piece_[0-9]+\.npz")
EXPORT_FILE = re.compile(r"scene\.glb|person_[0-9]{3,}(_from_[0-9]+|_joints|_angles)?\.[a-z0-9]{3}")


def person_stem(number: int) -> str:
    return f"person_{number:03}"


def person_file(number: int) -> str:
    return f"{person_stem(number)}.npz"


def piece_file(number: int) -> str:
    return f"piece_{number:05}.npz"


def is_plain(name: object) -> bool:
    """Whether a name that was read from a file stays inside its folder."""
    return isinstance(name, str) and bool(name.strip(". ")) and not re.search(r"[/\\:\0]", name)
