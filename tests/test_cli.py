import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from recordings import performer, record_camera, record_lidar, stand

# The command, in a Python that cannot find PyTorch or ONNX.
WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, *rest):
        return None if name in ("torch", "onnx") else super().find_spec(name, *rest)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
from sencap.cli import main
main()
"""


def sencap(*words, cwd):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *words], cwd=cwd, capture_output=True, text=True)


def test_the_demo_runs_without_pytorch(tmp_path):
    done = sencap("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"(\d+) mm in the world", done.stdout)[1]) < 50
    assert len(Image.open(tmp_path / "demo" / "demo.png").getcolors(1 << 24)) > 1000
    assert "already holds a result" in sencap("demo", cwd=tmp_path).stderr


def test_a_simulated_scene_captures_with_the_command_that_it_prints(tmp_path):
    printed = sencap(
        "simulate", "-o", "my scene", "--people=1", "--lidars=1", "--cameras=1", "--seconds=2", cwd=tmp_path
    ).stdout
    done = sencap(*shlex.split(printed.split("sencap ", 1)[1]), "--image-size", "1920x1080", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (person,) = json.loads((tmp_path / "out" / "report.json").read_text())["people"]
    assert person["sensors"] == ["lidar_0", "camera_0"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("capture nowhere", "nowhere: no such file"),
        ("capture empty", "empty: the folder is empty"),
        ("capture broken.pcd", "broken.pcd: cannot be read"),
        ("capture broken.bin", "broken.bin: cannot be read"),
        ("capture broken.json", "broken.json: cannot be read"),
        ("capture broken.pcd --fps fast", "--fps fast"),
        ("capture broken.pcd --fps 0", "fps must be a number"),
        ("capture broken.pcd --weights empty", "empty: no model.json"),
        ("capture broken.pcd --rig broken.json", "broken.json"),
        ("capture broken.pcd -o broken.bin", "broken.bin: is a file"),
        ("train -o run", "[train] extra"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tmp_path, words, cause):
    (tmp_path / "empty").mkdir()
    for suffix in ("pcd", "bin", "json"):
        (tmp_path / f"broken.{suffix}").write_text("broken")
    done = sencap(*words.split(), cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and cause in done.stderr
    assert len(list(tmp_path.iterdir())) == 4


def test_the_readme_example_runs(tmp_path, monkeypatch):
    actor = performer(5, frames=20)
    record_lidar(tmp_path / "front", actor, stand(0, 20))
    record_camera(tmp_path / "cam.json", [actor], stand(1, 20))
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text(), re.S)[1])
    assert (tmp_path / "out" / "person_000.npz").exists()
