"""An installed package as a wheel again, for builds that no index has: nightly, private or patched ones."""

import base64
import csv
import hashlib
import importlib.metadata
import io
import re
import zipfile
from pathlib import Path

from firstbad.store.cache import Cache, digest
from firstbad.versions.requirements import Pins

_OF_THE_INSTALL = ("RECORD", "INSTALLER", "REQUESTED", "direct_url.json", "uv_cache.json")


def repacked(installed: importlib.metadata.Distribution, cache: Cache) -> Pins:
    """Return the pin of a wheel of its files, unless it does not list them. Nothing in it is run."""
    record, about = installed.read_text("RECORD"), installed.read_text("WHEEL") or ""
    tags = [tag.split("-") for tag in re.findall(r"(?m)^Tag: *(\S+-\S+-\S+)", about)]
    if not (record and tags):
        return {}
    name = re.sub(r"[-_.]+", "_", installed.name).lower()
    tag = "-".join(".".join(sorted(set(part))) for part in zip(*tags, strict=True))
    file = f"{name}-{installed.version}-{tag}.whl"
    # A nightly build may keep its version from night to night, so its files are in the key.
    with cache.entry(
        "builds", digest(file, record), lambda folder: _write(installed, folder / file)
    ) as folder:
        return {name.replace("_", "-"): f"@ {(folder / file).as_uri()}"}


def _write(installed: importlib.metadata.Distribution, target: Path) -> None:
    rows, record = [], ""
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as wheel:
        for path in installed.files or ():
            source, is_metadata = Path(path.locate()), path.parts[0].endswith(".dist-info")
            if is_metadata and path.name == "RECORD" and len(path.parts) == 2:
                record = path.as_posix()
            # Scripts are made again from the entry points.
            if path.parts[0] in ("..", "/") or "__pycache__" in path.parts or not source.is_file():
                continue
            if not (is_metadata and path.name in _OF_THE_INSTALL):
                wheel.write(source, path.as_posix())
                rows.append((path.as_posix(), _hash(source), str(source.stat().st_size)))
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([*rows, (record, "", "")])
        wheel.writestr(record, text.getvalue())


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        value = hashlib.file_digest(file, "sha256").digest()
    return f"sha256={base64.urlsafe_b64encode(value).decode().rstrip('=')}"
