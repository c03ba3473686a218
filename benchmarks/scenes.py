"""Accuracy of people, rig and clocks, and speed, on simulated scenes."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import sencap
from sencap.metrics import score
from sencap.simulate.scene import Plan, write_scene

PLANS = {
    "fixed": Plan(people=4, beams=128, late=3),
    "moving": Plan(people=4, beams=128, late=3, moving=True),
    "crowd": Plan(people=20, beams=128, late=3),
    "sparse": Plan(people=3, beams=32, late=3),
    "lying": Plan(people=4, lidars=1, cameras=0, seconds=3, activities=("lying",)),
    "empty": Plan(people=0, cameras=0, things=60),
}


def measure(plan):
    """One line of figures for one scene. Those of the rig are its worst sensor's."""
    with tempfile.TemporaryDirectory() as folder:
        truth = write_scene(plan, Path(folder))
        start = time.perf_counter()
        result = sencap.capture(folder, fps=truth.fps)
        seconds = time.perf_counter() - start
    if not plan.people:
        return f"people {len(result.people)}  seconds {seconds:.1f}"
    worst = {"lidar": np.zeros(3), "camera": np.zeros(3)}
    for sensor in result.sensors:
        if sensor.used:
            got, true = np.array(sensor.reference_from_sensor), truth.poses[sensor.name]
            shift, turn = np.linalg.norm(got[:3, 3] - true[:3, 3]), Rotation.from_matrix(got[:3, :3].T @ true[:3, :3])
            errors = (
                100 * shift,
                np.degrees(turn.magnitude()),
                1000 * abs(sensor.time_offset - truth.offsets[sensor.name]),
            )
            worst[sensor.kind] = np.maximum(worst[sensor.kind], errors)
    found = score(result.people, truth.times, truth.joints)
    return (
        f"found {found.found:.1%}  ghosts {found.ghosts:.1%}  switches {found.switches:.2f}"
        f"  PS {1000 * found.pose_error:.0f}  PST {1000 * found.world_error:.0f}"
        + "".join(f"  {kind} {cm:.1f} cm {degrees:.2f} deg {ms:.0f} ms" for kind, (cm, degrees, ms) in worst.items())
        + f"  left out {sum(not sensor.used for sensor in result.sensors)}"
        f"  moving {sum(bool(sensor.moving) for sensor in result.sensors)}  seconds {seconds:.1f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(PLANS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    arguments = parser.parse_args()
    for name in arguments.names or PLANS:
        for seed in arguments.seeds:
            print(f"{name:7}seed {seed}  {measure(replace(PLANS[name], seed=seed))}", flush=True)
