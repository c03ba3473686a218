"""SMPL's 24-joint skeleton and COCO's 17 keypoints. Body axes are x left, y up, z forward."""

import numpy as np

JOINTS = (
    "pelvis", "left_hip", "right_hip", "spine1", "left_knee", "right_knee", "spine2", "left_ankle", "right_ankle",
    "spine3", "left_foot", "right_foot", "neck", "left_collar", "right_collar", "head", "left_shoulder",
    "right_shoulder", "left_elbow", "right_elbow", "left_wrist", "right_wrist", "left_hand", "right_hand",
)  # fmt: skip
PARENTS = np.array([-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21])
JOINT = {name: index for index, name in enumerate(JOINTS)}
# Metres from each joint to the floor when the body rests on it.
FLESH = np.array([10, 9, 9, 10, 5, 5, 10, 7, 7, 10, 1.5, 1.5, 6, 7, 7, 10, 5, 5, 4, 4, 3, 3, 2, 2]) / 100

KEYPOINTS = (
    "nose", "left_eye", "right_eye", "left_ear", "right_ear", "left_shoulder", "right_shoulder", "left_elbow",
    "right_elbow", "left_wrist", "right_wrist", "left_hip", "right_hip", "left_knee", "right_knee", "left_ankle",
    "right_ankle",
)  # fmt: skip


def _opposites(names: tuple[str, ...]) -> np.ndarray:
    swap = {"left": "right", "right": "left"}
    return np.array([names.index("_".join(swap.get(word, word) for word in name.split("_"))) for name in names])


OPPOSITE_JOINT = _opposites(JOINTS)
OPPOSITE_KEYPOINT = _opposites(KEYPOINTS)

# Stands a body up in a z-up world, facing +x.
UPRIGHT = np.array([[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 1.0, 0.0]])


def mirror_pose(pose: np.ndarray) -> np.ndarray:
    """Swap left and right in axis-angle poses (..., 24, 3). The root is mirrored in the world's x = 0 plane."""
    return pose[..., OPPOSITE_JOINT, :] * np.array([1, -1, -1], pose.dtype)
