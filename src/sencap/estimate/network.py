"""The exported network under ONNX Runtime."""

import json
import os
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from sencap.errors import InputError

SHIPPED_WEIGHTS = Path(__file__).parents[1] / "data" / "weights"
WEIGHTS_FORMAT = 1
MAX_TRACKER_STEPS = 5
FASTEST_RATE = 36.0  # frames a second; the network has learned from 10 to 30
LONGEST_CHUNK = 128  # frames in one pass

Arrays = dict[str, np.ndarray]


class Graph:
    """One ONNX file."""

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{path}: cannot be read as ONNX weights ({str(error).splitlines()[0]})") from error
        self.inputs = {item.name: item.shape for item in self.session.get_inputs()}
        self.outputs = [item.name for item in self.session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        feed = {name: np.ascontiguousarray(inputs[name], np.float32) for name in self.inputs}
        return dict(zip(self.outputs, self.session.run(None, feed), strict=True))

    def step(self, frames: Arrays, constants: Arrays, memory: np.ndarray | None) -> tuple[Arrays, np.ndarray]:
        """Outputs for a chunk of frames (T, ...) that follows on from `memory`, and the memory after it."""
        memory = np.zeros(self.inputs["memory"]) if memory is None else memory
        outputs = self({name: x[None] for name, x in frames.items()} | constants | {"memory": memory})
        memory = outputs.pop("next_memory")
        return {name: x[0] for name, x in outputs.items()}, memory

    def sequence(self, frames: Arrays, constants: Arrays, times: np.ndarray, lookahead: float | None) -> Arrays:
        """Outputs for all frames, each of which sees at most `lookahead` seconds ahead; None sets no limit."""
        outputs: Arrays = {}
        stride = stride_for(times)
        for first in range(stride):
            rest, memory = np.arange(first, len(times), stride), None
            while len(rest):
                ahead = times[rest[:LONGEST_CHUNK]] - times[rest[0]]
                chunk = rest[: len(ahead) if lookahead is None else np.count_nonzero(ahead <= lookahead + 1e-6)]
                answers, memory = self.step({name: x[chunk] for name, x in frames.items()}, constants, memory)
                for name, x in answers.items():
                    if name not in outputs:
                        outputs[name] = np.empty((len(times), *x.shape[1:]), x.dtype)
                    outputs[name][chunk] = x
                rest = rest[len(chunk) :]
        return outputs


def stride_for(times: np.ndarray) -> int:
    """Into how many interleaved sequences to deal frames, so that each has a rate that the network knows."""
    return int(np.ceil(1 / (FASTEST_RATE * np.median(np.diff(times))))) if len(times) > 1 else 1


class Weights:
    """A folder that `sencap train` wrote. If it lacks the pose network or the detector, the shipped one serves."""

    def __init__(self, folder: Path) -> None:
        if not any((folder / name).is_file() for name in ("model.json", "detector.onnx")):
            raise InputError(f"{folder}: no model.json or detector.onnx here; give a folder that `sencap train` wrote")
        self.pose_folder = folder if (folder / "model.json").is_file() else SHIPPED_WEIGHTS
        self.detector_folder = folder if (folder / "detector.onnx").is_file() else SHIPPED_WEIGHTS
        path = self.pose_folder / "model.json"
        try:
            model = json.loads(path.read_bytes())
            version, recipe = model["format_version"], model["network"]
            self.points, self.tracker_steps = int(recipe["points"]), int(recipe["tracker_steps"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged ({error!r})") from error
        if version != WEIGHTS_FORMAT:
            raise InputError(f"{path}: format version {version} needs a newer sencap")

    @cached_property
    def lidar(self) -> Graph:
        return Graph(self.pose_folder / "lidar.onnx")

    @cached_property
    def camera(self) -> Graph:
        return Graph(self.pose_folder / "camera.onnx")

    @cached_property
    def fusion(self) -> Graph:
        return Graph(self.pose_folder / "fusion.onnx")

    @cached_property
    def detector(self) -> Graph:
        return Graph(self.detector_folder / "detector.onnx")


def load_weights(folder: Path | None = None) -> Weights:
    """Weights from a folder, or the shipped ones. They are loaded again only when their files change."""
    folder = folder or SHIPPED_WEIGHTS
    return _cached_weights(folder.resolve(), tuple(file.stat().st_mtime_ns for file in sorted(folder.glob("*.onnx"))))


@lru_cache(maxsize=2)
def _cached_weights(folder: Path, _stamps: tuple[int, ...]) -> Weights:
    return Weights(folder)
