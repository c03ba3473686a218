"""`sencap evaluate` and `sencap experiments`."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sencap.cli.options import with_settings
from sencap.cli.train import DATASETS, Device, Motions, require
from sencap.errors import InputError
from sencap.settings import Settings


@with_settings("weights", "body", "refine", "lookahead", "tracker_steps", "device")
def evaluate(
    dataset: Annotated[str, Argument(metavar="NAME=FOLDER", help=f"The name is {DATASETS}.")],
    options: dict[str, Any],
    protocol: Annotated[str, Option(help="training-view, novel-view or zero-shot.")] = "training-view",
    lidars: Annotated[int | None, Option(min=0, help="Use only the first so many.")] = None,
    cameras: Annotated[int | None, Option(min=0, help="Use only the first so many.")] = None,
    network_only: Annotated[
        bool, Option("--network-only", help="The published method: fuse every sensor, with no rig or fit.")
    ] = False,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure the field's errors on a labelled dataset's test split."""
    from sencap.datasets.catalogue import Dataset
    from sencap.evaluate.methods import Method
    from sencap.evaluate.scores import evaluate as run
    from sencap.evaluate.tables import figure
    from sencap.metrics import MEASURES

    if network_only and options["lookahead"] is not None:
        raise InputError("--network-only takes each sequence whole; leave out --lookahead")
    scores = run(Method(Settings(**options), network_only), Dataset.parse(dataset), protocol, lidars, cameras)
    if as_json:
        print(json.dumps({"frames": scores.frames, "found": scores.found} | scores.means))
        return
    print(f"{scores.found:.1%} of {scores.frames:,} labelled frames were found. Mean errors in those:")
    for name in scores.means:
        print(f"  {MEASURES[name][0]:22}{figure(scores, name):>8}")


def experiments(
    out: Annotated[Path, Option("--out", "-o", help="A new folder. Experiments that are already there go on.")],
    motions: Motions = None,
    minutes: Annotated[float, Option(min=0.01, help="Of training, for each of the six variants.")] = 10,
    takes: Annotated[int, Option(min=2, max=1000, help="Simulated, to score each on.")] = 100,
    jobs: Annotated[int | None, Option(min=1, help="Variants at once. By default, one a core.")] = None,
    device: Device = None,
) -> None:
    """Rerun the paper's experiments on simulated data, and write their tables and plots."""
    require("train", "torch", "onnx", "matplotlib")
    from sencap.evaluate.experiments import run_experiments

    print(run_experiments(out, motions=motions, minutes=minutes, takes=takes, jobs=jobs, device=device))
    print(f"The tables, plots and weights are in {out}.")
