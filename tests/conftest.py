import signal
from pathlib import Path

import numpy as np
import pytest

import sencap
from sencap.body.model import open_body
from sencap.simulate.scene import Plan, write_scene

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def body():
    return open_body()


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "real").is_dir():
        pytest.skip("the outside recordings are not here")
    return SHARED


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """Three people, two LiDARs and two cameras that start at different moments: the folder and its truth."""
    folder = tmp_path_factory.mktemp("scene")
    return folder, write_scene(Plan(seconds=5, late=1.2, seed=4), folder)


@pytest.fixture(scope="session")
def captured(scene):
    return sencap.capture(scene[0], fps=scene[1].fps)


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background jobs ignore Ctrl-C, and the commands that tests start and interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
