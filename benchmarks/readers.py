"""Time every reader on small and large inputs, in processor time: python benchmarks/readers.py"""

import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from sencap import Settings
from sencap.sensors.discover import open_recordings
from sencap.sensors.recording import Recording
from sencap.sensors.scans import make_scan, read_scan

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from formats import BagWriter, velodyne_packets, write_las, write_pcap, write_ply
from recordings import write_pcd

SIZES = (300, 130_000)  # a cropped person, and a 128-beam scan
RNG = np.random.default_rng(0)
WRITERS: dict[str, Callable[[Path, np.ndarray], object]] = {
    "binary.pcd": write_pcd,
    "compressed.pcd": lambda path, points: PointCloud.from_xyz_points(points).save(path),
    "binary.ply": write_ply,
    "ascii.ply": lambda path, points: write_ply(path, points.round(4), "ascii"),
    "scan.las": write_las,
    "scan.laz": write_las,
    "kitti.bin": lambda path, points: points[:, [0, 1, 2, 2]].astype("<f4").tofile(path),
    "scan.npy": np.save,
    "scan.csv": lambda path, points: np.savetxt(path, points, "%.4f", ",", header="x,y,z"),
    "decimal_commas.csv": lambda path, points: path.write_text(
        "".join(f"{x:.4f};{y:.4f};{z:.4f}\n" for x, y, z in points).replace(".", ",")
    ),
}


def seconds(work: Callable[..., object], *arguments: object) -> float:
    """For one call, once warm."""
    work(*arguments)
    start, calls = time.process_time(), 0
    while (spent := time.process_time() - start) < 0.15:
        work(*arguments)
        calls += 1
    return spent / calls


def open_one(path: Path) -> Recording:
    return open_recordings([path], Settings(fps=30, up="z"))[0]


def stream(label: str, path: Path) -> None:
    recording = open_one(path)
    frames = range(len(recording.times))
    opening, reading = seconds(open_one, path), seconds(lambda: [recording.frame(index) is None for index in frames])
    print(f"{label:34} {1e3 * opening / len(frames):8.3f} to open {1e3 * reading / len(frames):8.3f} to read")


def main(folder: Path) -> None:
    clouds = [RNG.normal(0, 8, (size, 3)) for size in SIZES]
    print(f"{'ms a scan':34}", *(f"{size:8,}" for size in SIZES))
    print(f"{'cleaning alone':34}", *(f"{1e3 * seconds(make_scan, cloud):8.3f}" for cloud in clouds))
    for name, write in WRITERS.items():
        times = []
        for cloud in clouds:
            write(folder / name, cloud)
            times.append(seconds(read_scan, folder / name))
        print(f"{name:34}", *(f"{1e3 * spent:8.3f}" for spent in times))

    print("\nms a frame")
    for cloud, frames in zip(clouds, (1000, 20), strict=True):
        for name in ("ros1.bag", "sqlite", "mcap"):
            with BagWriter(path := folder / f"{len(cloud)}_{name}") as bag:
                for frame in range(frames):
                    bag.cloud("/points", 1 + frame / 10, 1 + frame / 10, cloud)
            stream(f"{name}, {len(cloud):,} points", next(path.glob("*.mcap"), path))
    stream("VLP-16 pcap", write_pcap(folder / "a.pcap", {1: velodyne_packets(30)}))

    person = RNG.uniform(1, 1000, 51).tolist()
    (folder / "openpose").mkdir()
    for frame in range(1000):
        (folder / "openpose" / f"{frame}.json").write_text(json.dumps({"people": [{"pose_keypoints_2d": person}] * 2}))
    stream("OpenPose, 2 people", folder / "openpose")
    for frames in (100, 108_000):
        with (path := folder / "coco.json").open("w") as file:
            text = json.dumps(person)
            file.writelines(f'{",["[not n]}{{"image_id": {n // 2}, "keypoints": {text}}}' for n in range(2 * frames))
            file.write("]")
        stream(f"COCO, 2 people, {frames:,} frames", path)
    tracemalloc.start()
    open_one(path)
    print(f"its {path.stat().st_size / 1e6:.0f} MB take {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB at the peak")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
