"""A Jupyter notebook as a plain script, which runs with neither Jupyter nor IPython installed."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from firstbad.cases.text import read_source, read_text
from firstbad.errors import InputError

# Enough of Python's syntax to see where a statement ends: `% 2` and `!= 3` may start a later line of one.
_TOKEN = re.compile(
    r"""(?s:'''(?:\\.|[^\\])*?(?:'''|\Z)|\"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\Z)
         |'(?:\\.|[^\\'\n])*'?|"(?:\\.|[^\\"\n])*"?|\\.)|\#.*|[][(){}\n]""",
    re.VERBOSE,
)
_MAGIC = re.compile(
    r"""(?P<indent>[ \t]*)(?:
          (?P<target>[\w.]+[ \t]*=[ \t]*)?(?:!+|%(?P<name>\w+)|(?=pip3?[ ]install[ ]))(?P<rest>(?:\\\n|.)*)
         |(?P<help>\?+[\w.*]+|[\w.*]+\?+)[ \t]*$
        )\n?""",
    re.VERBOSE | re.MULTILINE,
)
_CELL_MAGIC = re.compile(r"\s*(?:#.*\n\s*)*%%(\w+)(.*)\n?")
_FUTURE = re.compile(r"^from __future__ import [\w, ]+\n", re.MULTILINE)
_INSTALLER = re.compile(
    r"(?:^|&&|[;|])\s*(?:sudo |uv |\S+ -m )?(pip3?|conda|mamba|apt|apt-get)(?: -\S+)* (\w+)([^&;|]*)"
)
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url")
_OPTIONS_WITH_A_VALUE = (
    *_INDEX_OPTIONS,
    *("-r", "--requirement", "-c", "--constraint", "-f", "--find-links", "-t", "--target", "--prefix"),
    *("--no-binary", "--only-binary", "--progress-bar", "--root-user-action", "--trusted-host"),
    *("--upgrade-strategy", "--cache-dir", "--timeout", "--retries", "-C", "--config-settings"),
)
_MEASURING = ("time", "timeit", "prun", "capture")
_SHELL_ALIASES = ("ls", "cat", "cp", "mv", "rm", "mkdir", "pip", "uv", "conda", "mamba")


@dataclass(frozen=True)
class Notebook:
    source: str
    requirements: tuple[str, ...]  # what its `pip install` lines ask for, in their order
    indexes: tuple[str, ...]


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Language(msgspec.Struct):
    name: str = "python"


class _Metadata(msgspec.Struct):
    language_info: _Language = msgspec.field(default_factory=_Language)


class _File(msgspec.Struct):
    cells: list[_Cell]
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


def read_notebook(path: Path) -> Notebook:
    try:
        file = msgspec.json.decode(read_source(path), type=_File)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a notebook of format 4: {error}.",
            "Save it again from Jupyter. From a web page, download the raw file.",
        ) from None
    if (language := file.metadata.language_info.name).lower() != "python":
        raise InputError(f"{path} is a notebook in {language}.", "Give a Python notebook or script.")
    cells = [re.sub(r"\r\n?", "\n", "".join(c.source)) for c in file.cells if c.cell_type == "code"]
    translator = _Translator(set(re.findall(r"(?m)(?:^ *|\bfor )(\w+)(?= *=(?!=)| in )", "\n".join(cells))))
    body = "\n\n".join(filter(None, (translator.cell(cell).strip("\n") for cell in cells))) + "\n"
    if re.search(r"(?<![\w.])display\(", body) and not re.search(r"\b(import|def) .*\bdisplay\b", body):
        translator.prelude.add("display = print")
    futures = dict.fromkeys(line.strip() for line in _FUTURE.findall(body))
    top = "\n".join([*futures, *sorted(translator.prelude, reverse=True)])
    arguments = [pair for line in translator.installs for pair in _pip_arguments(line, path)]
    return Notebook(
        source=f"{top}\n\n{_FUTURE.sub('', body)}".lstrip("\n"),
        requirements=tuple(line for pair in arguments for line in _requirements(*pair, path)),
        indexes=tuple(dict.fromkeys(value for option, value in arguments if option in _INDEX_OPTIONS)),
    )


class _Translator:
    """Turns IPython's own syntax into Python. What only serves the reader, or installs, becomes a comment."""

    def __init__(self, variables: set[str]) -> None:
        self.variables = variables
        self.prelude: set[str] = set()
        self.installs: list[str] = []  # the arguments of each `pip install`

    def cell(self, text: str) -> str:
        magic = _CELL_MAGIC.match(text)
        if not magic:
            return "".join(self._statements(text))
        name, arguments, body = magic[1], magic[2].split(), text[magic.end() :]
        if name in _MEASURING:
            return self.cell(body)
        if name in ("writefile", "file") and arguments:
            mode = "a" if {"-a", "--append"} & set(arguments) else "w"
            opened = f"open({_literal(arguments[-1])}, {_literal(mode)}, encoding='utf-8')"
            content = _literal(body.removesuffix("\n") + "\n")
            return f"with {opened} as _file:\n    _file.write({content})"
        if name in ("bash", "sh", "shell"):
            lines = body.replace("\\\n", " ").splitlines()
            if commands := "\n".join(line for line in lines if not self._installs(line)).strip():
                self.prelude.add("import subprocess")
                return f"subprocess.run(['bash', '-c', {_literal(commands)}], check=True)"
        return _commented(text)

    def _statements(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            magic = _MAGIC.match(text, start)
            end = magic.end() if magic else _end_of_statement(text, start)
            if not magic:
                yield text[start:end]
            elif code := None if magic["help"] else self._magic(magic):
                yield f"{magic['indent']}{magic['target'] or ''}{code}\n"
            elif magic["indent"] or magic["target"]:  # a block needs a statement, and a name a value
                kept = f"{magic['target']}None" if magic["target"] else "pass"
                yield f"{magic['indent']}{kept}  # {' '.join(magic[0].split())}\n"
            else:
                yield _commented(magic[0]) + "\n"
            start = end

    def _magic(self, magic: re.Match[str]) -> str | None:
        name, rest = magic["name"], magic["rest"].replace("\\\n", " ").strip()
        if name is None or name in _SHELL_ALIASES:
            command = f"{name or ''} {rest}".strip()
            if self._installs(command):
                return None
            self.prelude.add("import subprocess")
            if magic["target"]:
                return f"subprocess.getoutput({self._expanded(command)}).splitlines()"
            return f"subprocess.run({self._expanded(command)}, shell=True)"
        if name in _MEASURING:
            return re.sub(r"^(-[nrp] ?\d+ +|-[a-z] +)*", "", rest)
        if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?: *= *| +)(.*)", rest)):
            self.prelude.add("import os")
            return f"os.environ[{_literal(setting[1])}] = {self._expanded(setting[2])}"
        if name == "cd" and rest:
            self.prelude.add("import os")
            return "os.chdir({})".format(self._expanded(rest.strip("'\"")))
        if name == "run" and rest:
            self.prelude |= {"import runpy", "import sys"}
            run = "globals().update(runpy.run_path(sys.argv[0], run_name='__main__'))"
            return f"sys.argv = {self._expanded(rest)}.split(); {run}"
        return None

    def _installs(self, command: str) -> bool:
        """The environment is the search's to choose, so no installer runs in it."""
        found = _INSTALLER.findall(command)
        self.installs += [rest for tool, verb, rest in found if tool.startswith("pip") and verb == "install"]
        return bool(found)

    def _expanded(self, text: str) -> str:
        """A string literal, in which `{name}` and `$name` stand for the notebook's variables."""
        parts = re.split(r"(\{\w+\}|\$\w+)", text.replace("{sys.executable}", "python"))
        if not any(part.strip("${}") in self.variables for part in parts[1::2]):
            return _literal("".join(parts))
        return "f" + _literal(
            "".join(
                f"{{{part.strip('${}')}}}"
                if number % 2 and part.strip("${}") in self.variables
                else part.replace("{", "{{").replace("}", "}}")
                for number, part in enumerate(parts)
            )
        )


def _end_of_statement(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if token[0] == "\n" and depth <= 0:
            return token.end()
    return len(text)


def _pip_arguments(line: str, notebook: Path) -> Iterator[tuple[str, str]]:
    """Each value with its option, which is empty for a requirement."""
    try:
        words = iter(shlex.split(re.sub(r"\s(#|\d?>).*", "", line)))
    except ValueError as error:
        raise InputError(f"In {notebook}, pip install{line}: {error}.", "Mend that line.") from None
    for word in words:
        option, _, value = word.partition("=")
        if option in _OPTIONS_WITH_A_VALUE:
            yield option, value or next(words, "")
        elif not word.startswith("-"):
            yield "", word


def _requirements(option: str, value: str, notebook: Path) -> Iterator[str]:
    if option in ("-r", "--requirement"):
        lines = read_text(notebook.parent / value).replace("\\\n", " ").splitlines()
        for line in filter(None, (re.sub(r"(^|\s)(#|--?\w).*", "", line).strip() for line in lines)):
            yield from _requirements("", line, notebook)
    elif not option:
        if address := re.fullmatch(r"([\w+]+://[^#]+)(?:#.*?egg=([\w.-]+).*|#.*)?", value):
            file = PurePosixPath(re.sub(r"(?<=[^/])@[^:@]*$", "", address[1])).name
            value = f"{address[2] or re.split(r'[.]git$|-[0-9]', file)[0]} @ {value}"
        try:
            yield str(Requirement(value))
        except InvalidRequirement:
            raise InputError(
                f"{notebook} installs {value!r}, which names no package on an index.",
                "Write it as a requirement such as torch==2.4.1, or remove it and use --with or --repo.",
            ) from None


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _commented(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.strip("\n").split("\n"))
