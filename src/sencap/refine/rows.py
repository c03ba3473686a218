"""Evidence as rows of a least-squares problem. Each says that one site of the body should lie on one plane."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

KEYPOINT_SITES, VERTEX_SITES = 24, 47  # a body's sites are its joints, then its keypoints, then its vertices


@dataclass(frozen=True)
class Rows:
    frames: np.ndarray  # (N,)
    sites: np.ndarray  # (N,)
    normals: np.ndarray  # (N, 3), the residual's gradient with respect to the site
    residuals: np.ndarray  # (N,), metres
    weights: np.ndarray  # (N,), one over the variance
    by_focal: np.ndarray  # (N,), the residual's derivative with respect to the log of a camera's focal length

    @classmethod
    def stack(cls, pieces: Sequence["Rows"]) -> "Rows":
        return cls(*(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls)))

    @classmethod
    def of(
        cls,
        frames: np.ndarray,
        sites: np.ndarray,
        normals: np.ndarray,
        residuals: np.ndarray,
        weights: np.ndarray,
        by_focal: np.ndarray | float = 0.0,
    ) -> "Rows":
        """From arrays that broadcast to the shape of `residuals`, keeping the rows that have weight."""
        whole, nothing = np.empty((*residuals.shape, 3)), np.zeros(residuals.shape, np.int64)
        whole[:], weights = normals, (weights + nothing).ravel()
        used = np.flatnonzero(weights > 0)
        frames, sites, residuals, by_focal = ((x + nothing).take(used) for x in (frames, sites, residuals, by_focal))
        return cls(frames, sites, whole.reshape(-1, 3).take(used, 0), residuals, weights[used], by_focal)


def softened(squared: np.ndarray, scale: float) -> np.ndarray:
    """Cauchy's weight for a squared residual: a half where the residual is `scale`."""
    return 1 / (1 + squared / scale**2)


def joint_rows(
    frames: np.ndarray, joints: np.ndarray, targets: np.ndarray, axes: np.ndarray, errors: np.ndarray, trust: float
) -> Rows:
    """Pull joints (N, 24, 3) to targets whose errors (N, 24, 3) are along the columns of `axes` (N, 3, 3)."""
    residuals = (joints - targets) @ axes
    weights = trust * softened(np.square(residuals / errors).mean(-1, keepdims=True), 3) / errors**2
    return Rows.of(frames[:, None, None], np.arange(24)[:, None], axes.mT[:, None], residuals, weights)
