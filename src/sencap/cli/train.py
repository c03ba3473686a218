"""`sencap train`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from sencap.errors import InputError


def train(
    out: Annotated[Path, Option("--out", "-o", help="The run's folder. A run that is already there goes on.")],
    recipe: Annotated[str, Option(help="default, paper, or a TOML file.")] = "default",
    motions: Annotated[
        Path | None, Option(help="A folder of motion in AMASS's layout, used beside generated motion.")
    ] = None,
    minutes: Annotated[float, Option(min=0.001, help="The whole run's time budget.")] = 30,
    detector: Annotated[bool, Option("--detector", help="Train the person detector, not the pose network.")] = False,
    weights: Annotated[str | None, Option(help="Start from the weights in this folder, or from 'shipped'.")] = None,
    device: Annotated[str | None, Option(help="cpu or cuda. By default, cuda if there is a GPU.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Batches in each step. By default, one a core, up to 8.")] = None,
    seed: Annotated[int, Option(min=0, help="Use a new one to train weights further on new samples.")] = 0,
) -> None:
    """Train weights on simulated sensors, for `sencap capture --weights`."""
    if not all(map(find_spec, ("torch", "onnx"))):
        raise InputError("training needs PyTorch: install sencap with its [train] extra")
    from sencap.estimate.network import SHIPPED_WEIGHTS
    from sencap.learn.recipe import load_recipe
    from sencap.learn.train import train as run

    start = None if weights is None else SHIPPED_WEIGHTS if weights == "shipped" else Path(weights)
    last = run(
        load_recipe(recipe),
        out,
        minutes=minutes,
        motions=motions,
        detector=detector,
        weights=start,
        device=device,
        workers=workers,
        seed=seed,
    )
    if not last:  # one of torchrun's other processes
        return
    print(f"{last['steps']} steps. Validation errors, on simulated sensors: {last['validation']}")
    print(f"Use the weights with: sencap capture --weights {out} ...")
