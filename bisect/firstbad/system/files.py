"""Writing a file so that an interruption leaves either the old text or the new."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    draft = path.with_name(f".firstbad-{os.getpid()}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
