"""The method, from paths to people."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from sencap.body.model import open_body
from sencap.estimate.network import load_weights
from sencap.estimate.sighting import Estimator
from sencap.export.folder import check_destination
from sencap.refine.answers import Answers
from sencap.refine.assemble import assemble
from sencap.refine.body_step import Sites
from sencap.refine.fit import fit
from sencap.refine.subject import Subject
from sencap.result import Result
from sencap.sensors.discover import open_recordings
from sencap.sensors.rig import read_rig
from sencap.sensors.timeline import make_timeline
from sencap.settings import Settings
from sencap.track.watch import watch

AnyPath = str | PathLike[str]


def capture(
    inputs: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    formats: Sequence[str] = (),
    overwrite: bool = False,
    **options: Any,
) -> Result:
    """Everyone's motion in the recordings at `inputs`; saved in the folder `out` too, if that is given.

    The options are the fields of `sencap.Settings`. Raises `InputError` for a file or an option that cannot be used.
    """
    settings = Settings(**options)
    if out is not None:
        check_destination(Path(out), overwrite, formats)
    with threadpool_limits(1, "blas"):  # the matrices are small, and idle BLAS threads spin on the network's cores
        result = _capture(
            [Path(path) for path in ([inputs] if isinstance(inputs, str | PathLike) else inputs)], settings
        )
    if out is not None:
        result.save(out, formats=formats, overwrite=overwrite)
    return result


def _capture(paths: Sequence[Path], settings: Settings) -> Result:
    timeline = make_timeline(open_recordings(paths, settings), settings)
    reference = timeline.recordings[0]
    rig = read_rig(Path(settings.rig), reference.name) if settings.rig else {}
    weights = load_weights(Path(settings.weights) if settings.weights else None)
    estimator = Estimator(weights, settings.lookahead, settings.tracker_steps)

    # Each sensor finds, follows and poses people by itself.
    witnesses = watch(timeline, estimator, settings, rig)
    # Their motion says who is who, where each sensor stands and how its clock runs.
    bank, reasons = assemble(timeline.times, witnesses)
    # The network fuses each person's sightings into one body. Without a LiDAR, the main person's height is the scale.
    main, sites = bank.most_seen() if reference.kind == "camera" else None, Sites(open_body())
    subjects = [Subject(bank, who, estimator, sites, settings.height if who is main else None) for who in bank.people]
    # The bodies and the rig are fitted to every point and keypoint.
    if settings.refine and subjects:
        fit(bank, subjects)

    subjects.sort(key=lambda subject: (subject.times[0], -len(subject.times)))
    answers = Answers(bank, witnesses)
    people = [answers.person(index, subject) for index, subject in enumerate(subjects)]
    sensors = [answers.sensor(witness, reasons.get(witness.sensor)) for witness in witnesses]
    return Result(people, sensors, answers.floor(people), timeline.rate, settings, list(map(answers.points, subjects)))
