"""Figures and pictures on real recordings. docs/accuracy.md says where they come from and how the folder is laid out."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import sencap
from sencap.body.model import open_body
from sencap.export.picture import draw


def scans(folder, pictures):
    centres = np.array([boxes[0] for boxes in json.loads((folder / "walkers/centres.json").read_text()).values()])
    for name, times in (("walkers/lidar", np.arange(7, 9.6, 0.1)), ("street", [0]), ("court", [0])):
        result = sencap.capture(folder / name, fps=10)
        print(name, "pelvises:", [person.joints[0, 0].round(1).tolist() for person in result.people])
        if name.startswith("walkers"):
            whole = [person for person in result.people if len(person.times) == len(centres)]
            apart = min((np.linalg.norm(person.joints[:, 0] - centres, axis=1) for person in whole), key=np.mean)
            print(f"  the walker is within 0.35 m in {(apart < 0.35).sum()} of {len(apart)} scans")
        draw(open_body(), result.people, result.points, result.floor, times).save(
            pictures / f"{name.split('/')[0]}.png"
        )


def dance(file, views):
    """Mean error in mm of the 12 limb keypoints at 30 fps, after centring each frame and one rotation and scale."""
    take = np.load(file)
    with tempfile.TemporaryDirectory() as scratch:
        for view in views:
            frames = np.nan_to_num(take["keypoints2d"][view, ::2])
            results = [{"image_id": t, "keypoints": points.ravel().tolist()} for t, points in enumerate(frames)]
            Path(scratch, f"{view}.json").write_text(json.dumps(results))
        person = max(sencap.capture(scratch, fps=30).people, key=lambda person: len(person.times))
    found, true = person.keypoints[:, 5:], take["keypoints3d_optim"][np.round(person.times * 60).astype(int), 5:] * 10
    found, true = ((points - points.mean(1, keepdims=True)).reshape(-1, 3) for points in (found, true))
    found = Rotation.align_vectors(true, found)[0].apply(found)
    error = np.linalg.norm(found * (found * true).sum() / (found * found).sum() - true, axis=1).mean()
    print(
        f"dance {file.stem}, views {views}: {error:.0f} mm over {len(person.times)} frames, {len(person.sensors)} cameras"
    )


def balance(folder, pictures):
    result = sencap.capture(folder / "balance/keypoints", fps=60)
    print("balance, cameras for each person:", [len(person.sensors) for person in result.people])
    draw(open_body(), result.people, result.points, result.floor, [1.2]).save(pictures / "balance.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("pictures", type=Path)
    arguments = parser.parse_args()
    arguments.pictures.mkdir(parents=True, exist_ok=True)
    scans(arguments.folder, arguments.pictures)
    balance(arguments.folder, arguments.pictures)
    for file in sorted(arguments.folder.glob("dance/*.npz")):
        dance(file, (0, 3, 6))
