"""Pictures of bodies and their points, drawn without a graphics card."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from sencap.body.model import Body
from sencap.body.rotations import about, look_along, rotvec_to_matrix
from sencap.records import Floor, Person

COLOURS = [
    (232, 140, 72),
    (82, 156, 224),
    (104, 186, 128),
    (206, 116, 182),
    (222, 192, 78),
    (140, 132, 226),
    (96, 192, 196),
]
PAPER, GRID, INK = (250, 250, 248), (222, 222, 218), (28, 32, 44)
OVERSAMPLE = 2


def level_with(floor: Floor | None) -> np.ndarray:
    """The transform (3, 4) from the reference's frame to one whose floor is z = 0."""
    if floor is None:
        return np.eye(4)[:3]
    normal = np.array(floor.normal)
    ahead = np.eye(3)[0 if abs(normal[0]) < 0.8 else 2]
    left = np.cross(normal, ahead) / np.linalg.norm(np.cross(normal, ahead))
    return np.column_stack([np.array([np.cross(left, normal), left, normal]), [0, 0, floor.offset]])


def draw(
    body: Body,
    people: Sequence[Person],
    points: Sequence[Sequence[np.ndarray]],
    floor: Floor | None,
    times: Sequence[float],
    size: tuple[int, int] = (1400, 560),
    bearing: float = 0.0,
    elevation: float = 0.3,
) -> Image.Image:
    """Everyone at each of `times`, in one picture, seen from `bearing` radians to the left of the reference sensor."""
    level, meshes, clouds = level_with(floor), [], [np.zeros((0, 3))]
    for person, own in zip(people, points, strict=True):
        frames = [
            frame for time in times if abs(person.times[frame := np.abs(person.times - time).argmin()] - time) < 0.11
        ]
        strides = np.linalg.norm(np.diff(person.trans[frames], axis=0, prepend=np.inf), axis=1)
        if frames := [
            frame for frame, stride in zip(frames, strides, strict=True) if stride > 0.5
        ]:  # not on top of itself
            posture = body.posture(
                rotvec_to_matrix(person.poses[frames].reshape(-1, 24, 3)), person.trans[frames], person.betas
            )
            meshes += [
                (vertices @ level[:, :3].T + level[:, 3], person.id)
                for vertices in body.vertices.posed(person.betas, posture)
            ]
            clouds += [own[frame] @ level[:, :3].T + level[:, 3] for frame in frames]
    image = Image.new("RGB", (size[0] * OVERSAMPLE, size[1] * OVERSAMPLE), PAPER)
    if not meshes:
        return image.resize(size)
    everything = np.concatenate([vertices for vertices, _ in meshes])
    middle = (everything.min(0) + everything.max(0)) / 2
    axes = about(2, bearing) @ look_along(middle * (1, 1, 0)) @ about(1, elevation)
    spread = (everything @ axes)[:, 1:]
    scale = 0.88 * min(np.array(image.size) / np.ptp(spread, axis=0))

    def project(places: np.ndarray) -> np.ndarray:
        return np.array(image.size) / 2 - scale * ((places @ axes)[..., 1:] - (spread.min(0) + spread.max(0)) / 2)

    pen = ImageDraw.Draw(image)
    for line in range(-40, 41):
        for ends in ([(line, -40, 0), (line, 40, 0)], [(-40, line, 0), (40, line, 0)]):
            pen.line(project(ends + np.round(middle * (1, 1, 0))).ravel().tolist(), GRID, OVERSAMPLE)
    corners = np.concatenate([vertices[body.faces] for vertices, _ in meshes])
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) @ axes
    light = 0.62 + 0.42 * normals @ (-0.7, 0.4, 0.6) / np.linalg.norm(normals, axis=1).clip(1e-12)
    shades = (
        np.repeat([COLOURS[who % len(COLOURS)] for _, who in meshes], len(body.faces), 0) * light[:, None]
    ).astype(int)
    cloud = np.concatenate(clouds)
    # Points are brought a little forward, so that those just under the surface show too.
    depths = np.concatenate(
        [np.where(normals[:, 0] < 0, corners.mean(1) @ axes[:, 0], np.nan), cloud @ axes[:, 0] - 0.06]
    )
    triangles, dots, radius = project(corners).reshape(-1, 6).tolist(), project(cloud).tolist(), max(1.5, 0.008 * scale)
    for index in np.argsort(-depths)[: np.count_nonzero(np.isfinite(depths))]:
        if index < len(triangles):
            pen.polygon(triangles[index], tuple(shades[index]))
        else:
            pen.circle(dots[index - len(triangles)], radius, INK)
    return image.resize(size, Image.Resampling.LANCZOS)
