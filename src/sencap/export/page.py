"""view.html: the bodies, their points and the sensors on a timeline, in one file that needs no network."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sencap.body.model import Body
from sencap.body.skeleton import PARENTS
from sencap.export.picture import COLOURS, level_with
from sencap.records import Floor, Person, SensorReport

TEMPLATE = Path(__file__).with_name("view.html")
MOST_POINTS = 1_500_000  # a long recording shows fewer of its points in each frame


def write_page(
    path: Path,
    body: Body,
    people: Sequence[Person],
    points: Sequence[Sequence[np.ndarray]],
    sensors: Sequence[SensorReport],
    floor: Floor | None,
) -> None:
    start = min((person.times[0] for person in people), default=0.0)
    each = MOST_POINTS // max(1, sum(len(person.times) for person in people))
    bones = body.vertices.weights.argsort(1)[:, -4:]
    scene = {
        "level": level_with(floor).tolist(),
        "parents": PARENTS.tolist(),
        "faces": _packed(body.faces),
        "bones": _packed(bones),
        "weights": _packed(np.take_along_axis(body.vertices.weights, bones, 1)),
        "sensors": [{"name": sensor.name, "pose": sensor.reference_from_sensor} for sensor in sensors if sensor.used],
        "people": [
            {
                "id": person.id,
                "colour": COLOURS[person.id % len(COLOURS)],
                "times": _packed(person.times - start),
                "poses": _packed(person.poses),
                "pelvis": _packed(person.joints[:, 0]),
                "restJoints": _packed(body.joints.at(person.betas)),
                "restVertices": _packed(body.vertices.at(person.betas)),
                "points": _packed(np.concatenate([cloud[:each] for cloud in clouds])),
                "starts": _packed(np.cumsum([0] + [len(cloud[:each]) for cloud in clouds])),
            }
            for person, clouds in zip(people, points, strict=True)
        ],
    }
    path.write_text(
        TEMPLATE.read_text("utf-8").replace("SCENE_JSON", json.dumps(scene).replace("<", "\\u003c")), "utf-8"
    )


def _packed(values: np.ndarray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()
