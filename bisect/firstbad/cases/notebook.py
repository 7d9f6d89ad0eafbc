"""A Jupyter notebook as a plain script, which runs with neither Jupyter nor IPython installed."""

import ast
import builtins
import json
import re
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import msgspec
from IPython.core.inputtransformer2 import TransformerManager
from IPython.utils.text import DollarFormatter
from packaging.requirements import InvalidRequirement, Requirement

from firstbad.cases.case import parse_source
from firstbad.cases.text import read_source, read_text
from firstbad.errors import InputError

# What IPython makes of its own syntax, and what a notebook that was once exported holds already.
_CALL = re.compile(
    r"^(?P<indent>[ \t]*)(?P<target>[^#\n]*=[ \t]*)?"
    r"get_ipython\(\)\.(?P<method>\w+)\((?P<arguments>.*)\)[ \t]*$",
    re.MULTILINE,
)
_TITLE = re.compile(r"\A\s*(?:#.*\n\s*)+(?=%%)")  # Colab allows comments above a cell magic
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
_MEASURING = ("time", "timeit", "prun")
_SHELL_ALIASES = ("ls", "cat", "cp", "mv", "rm", "rmdir", "mkdir", "pip", "pip3", "uv", "conda", "mamba")
_AUTOMAGICS = (*_SHELL_ALIASES, *_MEASURING, "cd", "pwd", "env", "run", "load_ext", "matplotlib")
_AUTOMAGIC = re.compile(rf"^([ \t]*)({'|'.join(_AUTOMAGICS)})(?=$| +[^\s=(,])", re.MULTILINE)
_NO_SHELL = "get_ipython = unittest.mock.MagicMock(**{'return_value.system': os.system})"


@dataclass(frozen=True)
class Notebook:
    source: str
    requirements: tuple[str, ...]  # what its `pip install` lines ask for, in their order
    indexes: tuple[str, ...]


class _NotebookCell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""


class _Language(msgspec.Struct):
    name: str = "python"


class _Metadata(msgspec.Struct):
    language_info: _Language = msgspec.field(default_factory=_Language)


class _File(msgspec.Struct):
    cells: list[_NotebookCell]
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
    translator = _Translator()
    try:
        body = "\n\n".join(filter(None, (translator.cell(cell).strip("\n") for cell in cells))) + "\n"
    except (SyntaxError, RuntimeError) as error:
        raise InputError(f"A cell of {path} cannot be read: {error}.", "Mend that cell.") from None
    if translator.lacks("display", body):
        translator.prelude.add("display = print")
    if translator.lacks("get_ipython", body):
        translator.prelude |= {"import os", "import unittest.mock", _NO_SHELL}
    futures = dict.fromkeys(line.strip() for line in _FUTURE.findall(body))
    top = "\n".join([*futures, *sorted(translator.prelude, reverse=True)])
    arguments = [pair for line in translator.installs for pair in _pip_arguments(line, path)]
    return Notebook(
        source=f"{top}\n\n{_FUTURE.sub('', body)}".lstrip("\n"),
        requirements=tuple(line for pair in arguments for line in _requirements(*pair, path)),
        indexes=tuple(dict.fromkeys(value for option, value in arguments if option in _INDEX_OPTIONS)),
    )


class _Translator:
    """Turns calls to IPython's shell into Python. What only displays, or installs, becomes a comment."""

    def __init__(self) -> None:
        self.variables: set[str] = set()  # those that the cells so far define
        self.prelude: set[str] = set()
        self.installs: list[str] = []  # the arguments of each `pip install`

    def cell(self, text: str) -> str:
        text = _TITLE.sub("", text)
        python = _transformed(text)
        if "\n" not in text.strip() or not parse_source(python):  # `cd /data` would pass for a division
            python = _transformed(_AUTOMAGIC.sub(self._with_percent_sign, text))
        self.variables.update(_defined(python))
        return _CALL.sub(self._statement, python)

    def lacks(self, function: str, body: str) -> bool:
        """Tell whether the body calls a function that only IPython would give it."""
        return function not in self.variables and bool(re.search(rf"(?<![\w.]){function}\(", body))

    def _with_percent_sign(self, magic: re.Match[str]) -> str:
        return magic[0] if magic[2] in self.variables else f"{magic[1]}%{magic[2]}"

    def _statement(self, call: re.Match[str]) -> str:
        indent, target, method = call["indent"], call["target"] or "", call["method"]
        match method, _literals(call["arguments"]):
            case "run_cell_magic", [str(name), str(line), str(body)]:
                code = self._cell_magic(name, line, body) or _commented(f"%%{name} {line}\n{body}")
                return textwrap.indent(f"{code}\npass", indent) if indent else code
            case "run_line_magic", [str(name), str(line)]:
                typed, code = f"%{name} {line}", self._line_magic(name, line.strip(), bool(target))
            case "system" | "getoutput", [str(command)]:
                typed, code = f"!{command}", self._shell(command.strip(), bool(target))
            case _:
                return call[0]
        if code:
            return f"{indent}{target}{code}"
        if indent or target:  # a block needs a statement, and a name a value
            return f"{indent}{f'{target}None' if target else 'pass'}  # {' '.join(typed.split())}"
        return _commented(typed)

    def _cell_magic(self, name: str, line: str, body: str) -> str:
        arguments = line.split()
        if name == "capture":
            return self.cell(body)
        if name in _MEASURING:  # its own line holds the set-up
            return "\n".join(filter(None, [self._line_magic(name, line, False), self.cell(body)]))
        if name in ("writefile", "file") and arguments:
            mode = "a" if {"-a", "--append"} & set(arguments) else "w"
            opened = f"open({self._expanded(arguments[-1])}, {_literal(mode)}, encoding='utf-8')"
            return f"with {opened} as _file:\n    _file.write({_literal(body)})"
        if name in ("bash", "sh", "shell"):
            lines = body.replace("\\\n", " ").splitlines()
            if commands := "\n".join(line for line in lines if not self._installs(line)).strip():
                self.prelude.add("import subprocess")
                return f"subprocess.run(['bash', '-c', {_literal(commands)}], check=True)"
        return ""

    def _shell(self, command: str, captured: bool) -> str:
        if self._installs(command):
            return ""
        self.prelude.add("import subprocess")
        if captured:
            return f"subprocess.getoutput({self._expanded(command)}).splitlines()"
        return f"subprocess.run({self._expanded(command)}, shell=True)"

    def _line_magic(self, name: str, rest: str, captured: bool) -> str:
        if name in _SHELL_ALIASES:
            return self._shell(f"{name} {rest}".strip(), captured)
        if name in _MEASURING:
            code = self.cell(re.sub(r"^(-[nrpl] ?\d+( +|$)|-[sTDv] +\S+( +|$)|--?[a-z-]+( +|$))*", "", rest))
            return "" if code.startswith("#") else code.strip()
        if name == "pwd":
            self.prelude.add("import os")
            return "os.getcwd()"
        if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?: *= *| +)(.*)", rest)):
            self.prelude.add("import os")
            return f"os.environ[{_literal(setting[1])}] = {self._expanded(setting[2])}"
        if name == "cd" and rest:
            self.prelude.add("import os")
            return "os.chdir({})".format(self._expanded(rest.removeprefix("-q ").strip("'\"")))
        if name == "run" and rest:
            self.prelude |= {"import runpy", "import sys"}
            run = "globals().update(runpy.run_path(sys.argv[0], run_name='__main__'))"
            return f"sys.argv = {self._expanded(rest)}.split(); {run}"
        return ""

    def _installs(self, command: str) -> bool:
        """Record a command's `pip install` arguments, and tell whether it calls an installer. None is run."""
        found = _INSTALLER.findall(command)
        self.installs += [rest for tool, verb, rest in found if tool.startswith("pip") and verb == "install"]
        return bool(found)

    def _expanded(self, text: str) -> str:
        """Return code for the text with `{expression}` and `$name` filled in: all, or as in IPython, none."""
        text = text.replace("{sys.executable}", "python")
        try:
            parts = list(DollarFormatter().parse(text))
        except ValueError:
            return _literal(text)
        values = [f"{field}:{rest}".removesuffix(":") for _, field, rest, _ in parts if field is not None]
        if not all(map(self._can_evaluate, values)):
            return _literal(text)
        if not values:
            return _literal("".join(literal for literal, *_ in parts))
        template = "".join(
            literal.replace("%", "%%") + "%s" * (field is not None) for literal, field, *_ in parts
        )
        return f"({_literal(template)} % ({', '.join(values)},))"

    def _can_evaluate(self, expression: str) -> bool:
        tree = parse_source(f"[{expression}][0]") if expression.strip() else None
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} if tree else set()
        return bool(tree) and names <= {*self.variables, *_defined(expression), *dir(builtins)}


def _transformed(cell: str) -> str:
    return TransformerManager().transform_cell(cell)  # type: ignore[no-untyped-call]


def _literals(arguments: str) -> object:
    """Return the values of a call's arguments, or None if they are only known when it runs."""
    tree = parse_source(f"[{arguments}]")
    match tree and tree.body:
        case [ast.Expr(ast.List(values))]:
            return [value.value if isinstance(value, ast.Constant) else None for value in values]
    return None


def _defined(source: str) -> Iterator[str]:
    for node in ast.walk(parse_source(source) or ast.Pass()):
        match node:
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name) | ast.ClassDef(name):
                yield name
            case ast.alias(name, alias):
                yield alias or name.partition(".")[0]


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
