import json
import os
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import sencap
from sencap.body.rotations import rotvec_to_matrix
from sencap.export.picture import COLOURS
from sencap.metrics import score


def test_saved_people_are_plain_arrays_that_the_body_reproduces(captured, body, tmp_path):
    captured.save(tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        *(p["file"] for p in report["people"]),
        "report.json",
        "view.html",
    ]
    saved = np.load(tmp_path / "person_000.npz", allow_pickle=False)
    frames = len(saved["times"])
    assert {key: saved[key].shape for key in saved} == {
        "times": (frames,), "poses": (frames, 72), "trans": (frames, 3), "betas": (10,), "joints": (frames, 24, 3),
        "keypoints": (frames, 17, 3), "joint_error": (frames, 24), "observed": (frames,),
        "mocap_framerate": (), "gender": (), "body": (), "format_version": (),
    }  # fmt: skip
    posture = body.posture(rotvec_to_matrix(saved["poses"].reshape(-1, 24, 3)), saved["trans"], saved["betas"])
    np.testing.assert_allclose(posture.joints, saved["joints"], atol=1e-9)
    assert saved["mocap_framerate"] == 10 and report["format_version"] == saved["format_version"] == 1


def test_an_earlier_result_is_replaced_only_when_asked_and_then_wholly(captured, tmp_path):
    captured.save(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    fewer = replace(captured, people=captured.people[:1], points=captured.points[:1])
    with pytest.raises(sencap.InputError, match="already holds a result"):
        fewer.save(tmp_path)
    assert (tmp_path / "person_002.npz").exists()
    fewer.save(tmp_path, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "notes.txt",
        "person_000.npz",
        "report.json",
        "view.html",
    ]


def test_a_failed_save_leaves_the_earlier_result_whole(captured, tmp_path, monkeypatch):
    captured.save(tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("sencap.result.write_report", full_disk)
    with pytest.raises(OSError, match="No space"):
        replace(captured, people=[], points=[]).save(tmp_path, overwrite=True)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_page_draws_everyone_in_a_browser_and_names_stay_text(captured, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    name = "</script><script>document.title='broken'</script>"
    replace(captured, sensors=[replace(captured.sensors[0], name=name), *captured.sensors[1:]]).save(tmp_path)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync"
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--window-size=1200,800",
        "--dump-dom",
    ]
    command += [f"--screenshot={tmp_path / 'shot.png'}", (tmp_path / "view.html").as_uri()]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    page = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    assert "<title>sencap</title>" in page and "3 of 3 people" in page
    pixels = np.asarray(Image.open(tmp_path / "shot.png").convert("RGB"), float).reshape(-1, 3) + 1
    for colour in COLOURS[:3]:
        assert np.count_nonzero(pixels @ colour / np.linalg.norm(pixels, axis=1) / np.linalg.norm(colour) > 0.999) > 300


def test_scores_count_shifts_ghosts_and_switches(captured):
    person = captured.people[0]
    truth, half = person.joints[None], len(person.times) // 2
    shifted = score([replace(person, joints=person.joints + np.array([0.03, 0.04, 0]))], person.times, truth)
    assert (shifted.found, shifted.pose_error, shifted.world_error) == pytest.approx((1, 0, 0.05))
    pieces = [
        replace(person, id=n, times=person.times[cut], joints=person.joints[cut])
        for n, cut in enumerate([slice(half), slice(half, None)])
    ]
    split = score([*pieces, replace(person, id=2, joints=person.joints + 5)], person.times, truth)
    assert (split.found, split.ghosts, split.switches) == (1, 1, 1)
