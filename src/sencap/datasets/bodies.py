"""The body models that a dataset's labels are for."""

from dataclasses import dataclass
from pathlib import Path

from sencap.body.model import Body, open_body
from sencap.body.smpl import gender_of, load_body
from sencap.errors import InputError


@dataclass(frozen=True)
class BodyFiles:
    """The user's SMPL model, and those of other genders in the same folder. Without one, the open body."""

    path: Path | None

    @property
    def main(self) -> Body:
        return open_body() if self.path is None else load_body(self.path)

    def __call__(self, gender: str) -> Body:
        if self.path is None or self.main.gender == gender:
            return self.main
        files = [file for file in sorted(self.path.parent.glob(f"*{self.path.suffix}")) if gender_of(file) == gender]
        if len(files) != 1:
            found = ", ".join(file.name for file in files) or "none"
            raise InputError(f"{self.path.parent}: expected one {gender} SMPL model, for the labels; found {found}")
        body = load_body(files[0])
        if body.faces.shape != self.main.faces.shape or (body.faces != self.main.faces).any():
            raise InputError(f"{files[0]}: expected the same mesh as {self.path.name}, found another")
        return body
