"""The files through which a CI job takes its summary, outputs and variables. No run may reach them."""

import os
import re
from pathlib import Path

_VARIABLE = re.compile(
    r"(GITHUB|GITEA|FORGEJO)_(STEP_SUMMARY|OUTPUT|ENV|PATH|STATE|ARTIFACTS)|(GITLAB|CIRRUS|CM)_ENV"
    r"|BUILDKITE_ENV_(JSON_)?FILE|DRONE_(OUTPUT|CARD_PATH)|HARNESS_OUTPUT_SECRET_FILE"
    r"|BITBUCKET_PIPELINES_VARIABLES_PATH|ENVMAN_ENVSTORE_PATH"
)


def job_variables() -> list[str]:
    """The variables that name such a file here. Only on CircleCI is `BASH_ENV` one of them."""
    return [
        name
        for name in os.environ
        if _VARIABLE.fullmatch(name) or (name == "BASH_ENV" and "CIRCLECI" in os.environ)
    ]


def private_job_files(folder: Path) -> dict[str, str]:
    """Make an empty file in the folder for each of the job's, and return the variables that name them."""
    paths = {name: folder / name for name in job_variables()}
    for path in paths.values():
        path.write_bytes(b"")
    return {name: str(path) for name, path in paths.items()}
