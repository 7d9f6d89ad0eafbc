"""Why a build failed, in words that are the same for every commit that fails alike."""

import re

_ERROR_LINE = re.compile(r"\w(Error|Exception)\b|(?i:\berror\b).*:|: (command )?not found$|^Caused by:")
# Each tool between the compiler and uv adds a line that says only that the one below it failed.
_PASSED_ON = re.compile(
    r"returned non-zero exit status|failed with (exit )?(code|status)|exited with|could not compile"
    r"|aborting due to|ld returned \d|Cargo metadata failed|Failed to build a native library"
    r"|Cargo build finished with|Error compiling objects|For more information about|^make.*\*\*\*"
)
_FOLDERS = re.compile(r"(?<![\w:/.])/(?:[^\s/'\"`]+/)+")  # each commit is built in a folder of its own
_LACKING = re.compile(r"(?i)could ?n[o']t resolve host|can't find Rust compiler|Cargo, .* is not installed")
_LONGEST_READ = 2000


def last_error(output: str) -> str:
    """The line of a log that most likely says why it failed."""
    lines = [line.strip()[:_LONGEST_READ] for line in output.splitlines() if line.strip()]
    lines = "\n".join(lines).replace("Caused by:\n", "Caused by: ").splitlines()  # cargo breaks the line
    telling = [line for line in lines if _ERROR_LINE.search(line) or _LACKING.search(line)]
    first_hand = [line for line in telling if not _PASSED_ON.search(line)]
    line = (first_hand or telling or lines or [""])[-1]
    return _FOLDERS.sub("", line.removeprefix("Caused by: "))[:300]


def lacks_a_tool(reason: str) -> bool:
    """Whether this machine lacks a compiler or its registry, so that other Python build tools cannot help."""
    return bool(_LACKING.search(reason))
