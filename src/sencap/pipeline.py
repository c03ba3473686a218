"""From paths to people."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from multiprocessing import parent_process
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from sencap.bodies import Bodies, bodies_for
from sencap.causal import Causal
from sencap.estimate.estimator import Estimator
from sencap.estimate.network import load_weights
from sencap.joining import join
from sencap.offline import Offline
from sencap.result import Result
from sencap.saved import PieceWriter
from sencap.sensors.discover import open_recordings
from sencap.sensors.rig import read_rig
from sencap.sensors.timeline import Timeline, make_timeline
from sencap.settings import Settings
from sencap.streaming.stream import Stream
from sencap.track.witness import Source

AnyPath = str | PathLike[str]
ENOUGH_LOOKAHEAD = 45.0  # seconds: no frame of a capture in pieces is changed by one further ahead than this


def capture(
    inputs: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Everyone's motion in the recordings at `inputs`. With `out`, it is saved as it goes, and in these `formats`.

    The options are the fields of `sencap.Settings`. Raises `InputError` for a file or an option that cannot be used.
    """
    settings, pieces = Settings(**options), []
    paths = [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)]
    writer = None if out is None else PieceWriter(out, formats=formats, overwrite=overwrite)
    with writer or nullcontext(), one_blas_thread():
        estimator = estimator_for(settings)
        bodies = bodies_for(estimator.weights, settings.body)
        timeline = make_timeline(open_recordings(paths, settings, None if out is None else Path(out)), settings)
        several = len(timeline.pieces()) > 1
        for piece in pieces_of(timeline, estimator, bodies, settings):
            pieces.append(piece)
            if writer and several:
                writer.add(piece)
        result, pieces = join(pieces), []
        if writer:
            writer.save(result)
    return result


def one_blas_thread() -> Any:
    """The matrices are small, and idle BLAS threads spin on the network's cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def estimator_for(settings: Settings) -> Estimator:
    weights = load_weights(Path(settings.weights) if settings.weights else None, settings.device)
    return Estimator(weights, settings.tracker_steps)


def sources_of(timeline: Timeline) -> list[Source]:
    return [
        Source(index, each.name, each.kind, each.times[0] if len(each.times) else 0, offset, each.file_from_scan)
        for index, (each, offset) in enumerate(zip(timeline.recordings, timeline.offsets, strict=True))
    ]


def pieces_of(timeline: Timeline, estimator: Estimator, bodies: Bodies, settings: Settings) -> Iterator[Result]:
    sources, cores = sources_of(timeline), timeline.pieces()
    rig = read_rig(Path(settings.rig), sources[0].name) if settings.rig else {}
    method: Offline | Causal
    if settings.lookahead is None or settings.lookahead >= min(ENOUGH_LOOKAHEAD, np.ptp(timeline.times) + 1e-6):
        method = Offline(timeline, sources, estimator, bodies.sites, settings, rig)
    else:
        method = Causal(timeline, sources, Stream(estimator, bodies.sites, settings, rig))
    layout, quiet = "{l_bar}{bar}| {elapsed}<{remaining}", True if parent_process() else None  # workers show none
    with tqdm(total=len(cores), desc="Capturing", bar_format=layout, disable=quiet, delay=2, leave=False) as bar:
        for index, core in enumerate(cores):
            piece = method.piece(core, lambda share: bar.update(min(share, len(cores) - bar.n)))
            reports = []
            for report, recording in zip(piece.sensors, timeline.recordings, strict=True):
                frames = len(recording.times) * (index + 1) // len(cores) - len(recording.times) * index // len(cores)
                skipped, notes = list(recording.skipped.values()), list(recording.notes)
                reports.append(replace(report, frames=frames, skipped=skipped, notes=notes))
            yield replace(piece, people=bodies.converted(piece.people), sensors=reports, model=bodies.body)
