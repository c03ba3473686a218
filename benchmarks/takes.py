"""What the benchmark's scorer leaves out: joint_error, planted feet, flips, jitter, and takes that the fit harms."""

import argparse
import runpy
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import sencap

PLANTED, WALK = 0.012, 4.0  # metres that a planted foot moves in a frame at most, and that a walk covers at least


def slides(found, true):
    """How far each toe travels over the floor, in all, during each step that it is truly planted for."""
    for toe in (10, 11):
        planted = np.diff(np.linalg.norm(np.diff(true[:, toe], axis=0), axis=1) < PLANTED, prepend=0, append=0)
        for start, end in zip(np.flatnonzero(planted > 0), np.flatnonzero(planted < 0), strict=True):
            if 2 <= end - start <= 10:
                yield np.linalg.norm(np.diff(found[start : end + 1, toe, :2], axis=0), axis=1).sum()


def measure(scorer, folder, row):
    inside, steps, flips, jitter, harm = {True: [], False: []}, [], [], [], []
    for seed, file in enumerate(scorer["takes_of"](row, folder / "takes")):
        take, errors = dict(np.load(file)), {}
        with tempfile.TemporaryDirectory() as scratch:
            paths = scorer["unpack"](take, row, Path(scratch), seed)
            for refine in (False, True):
                person = max(sencap.capture(paths, fps=10, refine=refine).people, key=lambda each: len(each.times))
                frames = np.round(person.times * 10).astype(int)
                true = take["joints"][0, frames]
                errors[refine] = np.linalg.norm(person.joints - true, axis=-1)
                inside[refine].append((errors[refine] < 2 * person.joint_error).mean())
        harm.append(errors[True].mean() - errors[False].mean())
        roots = Rotation.from_rotvec(person.poses[:, :3]) * Rotation.from_rotvec(take["rotations"][0, frames, 0]).inv()
        flips += list(roots.magnitude() > np.pi / 2)
        moves, true_moves = (np.linalg.norm(np.diff(joints, axis=0), axis=-1) for joints in (person.joints, true))
        jitter += list(moves[true_moves.mean(1) < 0.005].mean(1))
        if np.linalg.norm(np.diff(true[::5, 0, :2], axis=0), axis=1).sum() > WALK:
            steps += slides(person.joints, true)
    return (
        f"{row:8} within twice joint_error {np.mean(inside[True]):.1%} ({np.mean(inside[False]):.1%} without the fit)"
        f"  slide {100 * np.mean(steps):.1f} cm a step  flipped frames {np.mean(flips):.2%}"
        f"  motion when still {1000 * np.mean(jitter):.1f} mm a frame  least gain of the fit {-1000 * max(harm):.1f} mm"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the benchmark's, with score.py in it")
    parser.add_argument("rows", nargs="*", default=["3L3C", "1L1C", "1L", "clutter"], help="that have a LiDAR")
    arguments = parser.parse_args()
    scorer = runpy.run_path(str(arguments.folder / "score.py"))
    for row in arguments.rows:
        print(measure(scorer, arguments.folder, row), flush=True)
