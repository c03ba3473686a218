"""What a capture found, for the terminal."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sencap.result import Result


def summarise(result: "Result", out: Path) -> None:
    for sensor in result.sensors:
        if not sensor.used:
            state = f"LEFT OUT: {sensor.reason}"
        elif sensor is result.sensors[0]:
            state = "the reference"
        else:
            state = f"clock {sensor.time_offset:+.3f} s, confidence {sensor.confidence:.2f}"
        print(f"{sensor.name} ({sensor.kind}, {sensor.frames} frames{', moving' if sensor.moving else ''}): {state}")
        for cause in sensor.skipped:
            print(f"skipped {cause}", file=sys.stderr)
    for person in result.people:
        print(
            f"person {person.id}: {len(person.times)} frames, {person.times[0]:.2f} to {person.times[-1]:.2f} s, "
            f"seen by {', '.join(person.sensors)}"
        )
    print(
        f"Open {out / 'view.html'} to watch."
        if result.people
        else f"Nobody was found. The report is {out / 'report.json'}."
    )
