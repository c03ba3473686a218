"""Build the open body, src/sencap/data/body.npz, from the anny package: pip install anny==0.6.2."""

import sys
from itertools import pairwise
from pathlib import Path

import anny
import numpy as np
import torch
from anny.shape_distribution import SimpleShapeDistribution
from scipy.spatial.transform import Rotation

from sencap.body.skeleton import JOINT, JOINTS, PARENTS

PEOPLE, COMPONENTS, REGRESSOR_VERTICES = 600, 10, 120
LIMB_CHANGES = [
    f"{name}-incr"
    for name in (
        "measure-upperarm-length",
        "measure-lowerarm-length",
        "measure-upperleg-height",
        "measure-lowerleg-height",
        "measure-shoulder-dist",
        "torso-scale-vert",
    )
]
CENTRAL_BONES = {"pelvis": "root", "spine1": "spine03", "spine2": "spine02", "spine3": "spine01", "neck": "neck01"}
PAIRED_BONES = {
    "hip": "upperleg01",
    "knee": "lowerleg01",
    "ankle": "foot",
    "foot": "toe3-1",
    "collar": "clavicle",
    "shoulder": "upperarm01",
    "elbow": "lowerarm01",
    "wrist": "wrist",
    "hand": "finger3-1",
}
LEG, ARM = ("hip", "knee", "ankle"), ("shoulder", "elbow", "wrist", "hand")
SIDES = {"left": "L", "right": "R"}
BONES = CENTRAL_BONES | {"head": "head"}
BONES |= {f"{side}_{joint}": f"{bone}.{tag}" for joint, bone in PAIRED_BONES.items() for side, tag in SIDES.items()}
BODY_FROM_ANNY = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # anny has z up and faces -y


def skin_weights(model: anny.Anny) -> np.ndarray:
    """Weights (V, 24): each bone's go to its nearest listed ancestor, toes to the feet and fingers to the hands."""
    listed = {bone: JOINT[joint] for joint, bone in BONES.items()}

    def owner(bone: int) -> int:
        name = model.bone_labels[bone]
        if name.startswith("toe"):
            return listed[f"toe3-1{name[-2:]}"]
        if name.startswith("finger") and not name.startswith("finger1"):
            return listed[f"finger3-1{name[-2:]}"]
        return listed[name] if name in listed else owner(int(model.bone_parents[bone]))

    owners = np.array([owner(bone) for bone in range(len(model.bone_labels))])[model.vertex_bone_indices.numpy()]
    weights = np.zeros((len(owners), 24))
    np.add.at(weights, (np.arange(len(owners))[:, None], owners), model.vertex_bone_weights.numpy())
    return weights


def strongest_four(weights: np.ndarray) -> np.ndarray:
    """Keep four joints a point, as SMPL and glTF do."""
    kept = np.where(weights.argsort(1).argsort(1) >= 20, weights.clip(0), 0)
    return kept / kept.sum(1, keepdims=True)


def t_pose(joints: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Joints (24, 3) and skinned points (N, 3), stacked, with legs straight down and arms straight sideways."""
    turns = np.tile(np.eye(3), (24, 1, 1))
    for side, outward in (("left", 1.0), ("right", -1.0)):
        for chain, direction in ((LEG, (0, -1, 0)), (ARM, (outward, 0, 0))):
            turn = Rotation.identity()
            for joint, child in pairwise(chain):
                bone = joints[JOINT[f"{side}_{child}"]] - joints[JOINT[f"{side}_{joint}"]]
                turn = Rotation.align_vectors(direction, turn.apply(bone))[0] * turn
                turns[JOINT[f"{side}_{joint}"]] = turn.as_matrix()
        turns[JOINT[f"{side}_hand"]] = turns[JOINT[f"{side}_wrist"]]
    posed = np.zeros((24, 3))
    for joint, parent in enumerate(PARENTS[1:], 1):
        posed[joint] = posed[parent] + turns[parent] @ (joints[joint] - joints[parent])
    moved = np.einsum("jab,njb->nja", turns, points[:, None] - joints) + posed
    return np.concatenate([posed, np.einsum("nj,nja->na", weights, moved)])


def regressor(vertices: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The smallest weights (N, V) on nearby vertices (11, V, 3) that give targets (11, N, 3) for every shape."""
    weights = np.zeros((targets.shape[1], vertices.shape[1]))
    for index, target in enumerate(targets.transpose(1, 0, 2)):
        near = np.linalg.norm(vertices[0] - target[0], axis=1).argsort()[:REGRESSOR_VERTICES]
        system = np.vstack([vertices[:, near].transpose(0, 2, 1).reshape(-1, len(near)), np.ones(len(near))])
        weights[index, near] = np.linalg.lstsq(system, np.append(target, 1), rcond=1e-9)[0]
    return weights


def build() -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    full = anny.Anny(local_changes=LIMB_CHANGES)
    coarse = anny.Anny(topology="notoes_collapse10pc", local_changes=LIMB_CHANGES)
    ages = torch.distributions.Uniform(*torch.tensor([13.0, 75.0], dtype=full.dtype))
    people = {
        "phenotype_kwargs": SimpleShapeDistribution(full, ages).sample(PEOPLE)[1],
        "local_changes_kwargs": {name: 0.25 * torch.randn(PEOPLE, dtype=full.dtype) for name in LIMB_CHANGES},
    }
    coco = anny.KeypointsRegressor.coco(full).regression_weights.numpy()
    rest = full(**people)
    keypoints = coco @ rest["rest_vertices"].numpy()
    joints = rest["rest_bone_heads"].numpy()[:, [full.bone_labels.index(BONES[name]) for name in JOINTS]]
    joints[:, 0] = (joints[:, 0] + joints[:, JOINT["spine1"]]) / 2
    joints[:, [4, 5]] = keypoints[:, [13, 14]]  # the rig's knees are too high
    points = np.concatenate([keypoints, coarse(**people)["rest_vertices"].numpy()], 1)
    weights = strongest_four(np.concatenate([coco @ skin_weights(full), skin_weights(coarse)]))

    posed = np.array(
        [t_pose(j, p, weights) for j, p in zip(joints @ BODY_FROM_ANNY.T, points @ BODY_FROM_ANNY.T, strict=True)]
    )
    mean = posed.mean(0)
    _, sizes, axes = np.linalg.svd((posed - mean).reshape(PEOPLE, -1), full_matrices=False)
    directions = (axes * sizes[:, None] / np.sqrt(PEOPLE))[:COMPONENTS].reshape(COMPONENTS, -1, 3)
    joint_space, keypoint_space, vertex_space = np.split(np.concatenate([mean[None], directions]), [24, 47], 1)
    return {
        "v_template": vertex_space[0],
        "shapedirs": vertex_space[1:].transpose(1, 2, 0),
        "posedirs": np.zeros((vertex_space.shape[1], 3, 207), np.float32),
        "J_regressor": regressor(vertex_space, joint_space),
        "weights": weights[23:],
        "kintree_table": np.stack([PARENTS, np.arange(24)]),
        "f": coarse.get_triangular_faces().numpy().astype(np.int32),
        "keypoint_regressor": regressor(vertex_space, keypoint_space),
        "keypoint_weights": weights[:23],
    }


if __name__ == "__main__":
    np.savez_compressed(
        sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "src/sencap/data/body.npz", **build()
    )
