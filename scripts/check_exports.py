"""Open a result's exports in other people's programs, and measure how far their joints are from ours.

    sencap export out --format glb,bvh,trc,c3d
    NODE_PATH=node_modules python scripts/check_exports.py validate out   # npm install gltf-validator
    blender-venv/bin/python scripts/check_exports.py blender out          # pip install bpy
    opensim-venv/bin/python scripts/check_exports.py opensim out          # pip install opensim
    python scripts/check_exports.py c3d out                               # pip install c3d

It needs NumPy and not sencap, so it runs in each program's own environment, and trusts only the .npz files and the
report. Frames that fall between the even frames of BVH, TRC and C3D are not compared there.
"""

import argparse
import json
import subprocess
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

JOINTS = """pelvis left_hip right_hip spine1 left_knee right_knee spine2 left_ankle right_ankle spine3 left_foot
right_foot neck left_collar right_collar head left_shoulder right_shoulder left_elbow right_elbow left_wrist right_wrist
left_hand right_hand""".split()  # noqa: SIM905
TOLERANCE = 1e-3  # metres
MOST_FRAMES = 60  # of each file, in Blender
VALIDATE = """
const [validator, fs] = [require("gltf-validator"), require("fs")];
Promise.all(process.argv.slice(1).map(path => validator.validateBytes(new Uint8Array(fs.readFileSync(path)))))
  .then(reports => console.log(JSON.stringify(reports.map(report => report.issues))));
"""
Errors = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Truth:
    stem: str
    rate: float
    times: np.ndarray  # (T,), from the exports' start
    joints: np.ndarray  # (T, 24, 3), z up

    def on_frames(self, path: Path, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a file of `count` even frames that fall on our times, and our joints in them."""
        rows = self.times * self.rate - int(path.stem.partition("_from_")[2] or 0)
        kept = (np.abs(rows - rows.round()) < 1e-4 * self.rate) & (rows > -0.5) & (rows < count - 0.5)
        return rows[kept].round().astype(int), self.joints[kept]

    def files(self, folder: Path, ending: str) -> list[Path]:
        return [*folder.glob(f"{self.stem}.{ending}"), *folder.glob(f"{self.stem}_from_*.{ending}")]


def read_truth(folder: Path) -> Iterator[Truth]:
    report = json.loads((folder / "report.json").read_text())
    level, start = np.array(report["exports"]["export_from_reference"]), report["exports"]["start_time"]
    for person in report["people"]:
        with np.load(folder / person["file"]) as file:
            joints = file["joints"] @ level[:3, :3].T + level[:3, 3]
            yield Truth(Path(person["file"]).stem, report["rate"], file["times"] - start, joints)


def validate(folder: Path) -> bool:
    paths = sorted(folder.resolve().glob("*.glb"))
    reports = json.loads(subprocess.run(["node", "-e", VALIDATE, *paths], stdout=subprocess.PIPE, check=True).stdout)
    for path, report in zip(paths, reports, strict=True):
        for message in report["messages"][:5]:
            print(path.name, message)
    errors, cautions = (sum(report[key] for report in reports) for key in ("numErrors", "numWarnings"))
    print(f"glTF validator: {len(paths)} files, {errors} errors, {cautions} warnings")
    return bool(paths) and not errors


def blender(folder: Path) -> Errors:
    import bpy

    def play(rig: Any, frames: np.ndarray, joints: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for index in np.unique(np.linspace(0, len(frames) - 1, MOST_FRAMES).astype(int)) if len(frames) else ():
            bpy.context.scene.frame_set(int(frames[index]), subframe=frames[index] % 1)
            yield np.array([rig.matrix_world @ rig.pose.bones[name].head for name in JOINTS]), joints[index]

    people = list(read_truth(folder))
    for name, cast in [("scene", people), *((truth.stem, [truth]) for truth in people)]:
        bpy.ops.wm.read_factory_settings(use_empty=True)
        bpy.ops.import_scene.gltf(filepath=str(folder / f"{name}.glb"), loglevel=40)
        for truth in cast:
            rig, mesh = bpy.data.objects[truth.stem], bpy.data.objects[f"{truth.stem}_body"]
            for found, joints in play(rig, truth.times * bpy.context.scene.render.fps, truth.joints):
                posed = mesh.evaluated_get(bpy.context.evaluated_depsgraph_get())
                skin = np.array([posed.matrix_world @ vertex.co for vertex in posed.data.vertices])
                if np.linalg.norm(skin[:, None] - joints, axis=2).min(1).max() > 0.3:
                    sys.exit(f"{name}.glb: the skin of {truth.stem} does not follow the skeleton")
                yield "Blender, GLB", found - joints
    for truth in people:
        for path in truth.files(folder, "bvh"):
            bpy.ops.wm.read_factory_settings(use_empty=True)
            bpy.ops.import_anim.bvh(filepath=str(path), global_scale=0.01, frame_start=1)
            rig = bpy.context.object
            rows, expected = truth.on_frames(path, int(rig.animation_data.action.curve_frame_range[1]))
            yield from (("Blender, BVH", found - joints) for found, joints in play(rig, rows + 1.0, expected))


def opensim(folder: Path) -> Errors:
    import opensim

    opensim.Logger.removeFileSink()
    for truth in read_truth(folder):
        path = folder / f"{truth.stem}.trc"
        table = opensim.TimeSeriesTableVec3(str(path))
        if list(table.getColumnLabels()) != JOINTS or table.getTableMetaDataString("Units") != "mm":
            sys.exit(f"{path.name}: OpenSim finds other markers or units")
        frames = np.rint(np.array(table.getIndependentColumn()) * truth.rate)
        flat = table.flatten()  # named, because its matrix does not keep it alive
        markers = flat.getMatrix().to_numpy().reshape(-1, 24, 3)[..., [0, 2, 1]] * (1e-3, -1e-3, 1e-3)
        rows, joints = truth.on_frames(path, frames[-1] + 1)
        yield "OpenSim, TRC", markers[np.searchsorted(frames, rows)] - joints


def c3d(folder: Path) -> Errors:
    import c3d

    warnings.filterwarnings("ignore", "No analog data")
    for truth in read_truth(folder):
        for path in truth.files(folder, "c3d"):
            with path.open("rb") as file:
                markers = np.array([points[:, :3] / 1000 for _, points, _ in c3d.Reader(file).read_frames()])
            rows, joints = truth.on_frames(path, len(markers))
            yield "c3d, C3D", markers[rows] - joints


def main() -> None:
    readers = {"blender": blender, "opensim": opensim, "c3d": c3d}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reader", choices=["validate", *readers])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if arguments.reader == "validate":
        sys.exit(not validate(arguments.folder))
    distances: dict[str, list[float]] = {}
    for name, errors in readers[arguments.reader](arguments.folder):
        distances.setdefault(name, []).extend(np.linalg.norm(errors, axis=-1).ravel())
    for name, found in distances.items():
        print(f"{name}: worst joint {1000 * np.max(found):.4f} mm off, in {len(found) // 24} frames")
    sys.exit(not distances or not all(np.max(found) < TOLERANCE for found in distances.values()))


if __name__ == "__main__":
    main()
