"""The record of a green run in CI: an end that names a commit and all that was installed."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from firstbad.cases.text import read_text
from firstbad.errors import InputError
from firstbad.pinned.entries import NAME
from firstbad.result import FORMAT

SUFFIX = ".green.json"


@dataclass(frozen=True)
class GreenRecord:
    commit: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{40}\Z")]
    python: Annotated[str, msgspec.Meta(pattern=r"^3\.\d{1,2}\Z")]
    pins: dict[
        Annotated[str, msgspec.Meta(pattern=rf"^{NAME}\Z")],
        Annotated[str, msgspec.Meta(pattern=r"^(@ git\+\S+|[\w.+!-]+)\Z")],
    ]
    format: Annotated[int, msgspec.Meta(le=FORMAT)] = FORMAT
    local: dict[
        Annotated[str, msgspec.Meta(pattern=rf"^{NAME}\Z")],
        Annotated[str, msgspec.Meta(pattern=r"^[^\0]*\Z")],
    ] = field(default_factory=dict)  # name -> its path from where the tests ran


def read_green(path: Path) -> GreenRecord:
    try:
        return msgspec.json.decode(read_text(path), type=GreenRecord)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path} is not the record of a green run: {error}.", "The next green run writes it again."
        ) from None


def write_green(path: Path, green: GreenRecord) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.format(msgspec.json.encode(green)) + b"\n")
