"""A probe's Python process, played inside this one. The script and the installed files really run.

Besides the builtins, they see `probe` (the `Probe` being run) and `chance` (a seeded generator). `raise Hang`
stands for running out of time. The launcher of `firstbad tests` is not run: a little pytest stands in for it.
"""

import builtins
import contextlib
import functools
import inspect
import json
import re
import sys
import traceback
from dataclasses import replace
from pathlib import PurePosixPath
from types import ModuleType

from firstbad.probe.request import Raised, Ran, Run
from firstbad.suite.agent.plan import COPY, EVENTS
from firstbad.suite.programs import SCRIPT
from firstbad.system import syntax
from firstbad.versions.pythons import minor

_STANDARD = ("os", "sys", "math")
_COPY = re.compile(rf"{COPY}/[^/]+/")
_compiled = functools.lru_cache(maxsize=4096)(lambda source, path: compile(source, path, "exec"))


class Hang(BaseException):
    pass


class Process:
    def __init__(self, probe, installed, own, chance):
        """`own` are those of the `installed` files that belong to the package under test."""
        self.probe, self.installed, self.own = probe, installed, own
        self.sources = {**probe.workdir.files, **installed}
        self.modules: dict[str, ModuleType] = {}
        self.loaded: dict[str, str] = {}  # path -> module, for each import that ran to its end
        self.printed: list[str] = []
        self.trace: dict[tuple[str, str], Ran] = {}
        self.entries = self.importing = 0
        self.builtins = vars(builtins) | {
            "__import__": self._import,
            "print": lambda *words: self.printed.append(" ".join(map(str, words)) + "\n"),
            "probe": probe,
            "chance": chance,
            "Hang": Hang,
        }

    def run(self, seconds) -> Run:
        run = Run(seconds=seconds, forked=bool(self.probe.preload))
        try:
            with self._tracing():
                if self.probe.script == SCRIPT:
                    run = replace(run, **self._pytest())
                else:
                    self._execute(self.probe.script, {"__name__": "__main__"})
        except Hang:
            run = replace(run, code=-9, timed_out=True, seconds=self.probe.timeout)
        except SystemExit as leaving:
            run = replace(run, code=leaving.code or 0)
        except Exception as error:
            run = replace(run, code=1, raised=self._raised(error), output=self._traceback(error))
        executed = {}
        for ran in self.trace.values():
            if ran.lines and not ran.is_body:
                lines = tuple(self._line(ran.file, number) for number in ran.lines)
                executed.setdefault(ran.file, {})[ran.name.rpartition(".")[2]] = lines
        return replace(
            run,
            output="".join(self.printed) + run.output,
            printed="".join(self.printed) if self.probe.keep_printed else "",
            imported=tuple(path for path in self.loaded if path in self.own),
            dependencies=tuple(name for path, name in self.loaded.items() if path not in self.own),
            trace=tuple(self.trace.values()),
            executed=executed,
        )

    def _execute(self, path, names):
        names["__builtins__"] = self.builtins
        exec(_compiled(self.sources[path], path), names)
        return names

    def _path_of(self, name):
        stem = name.replace(".", "/")
        return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if path in self.installed), None)

    def _import(self, name, importer=None, local_names=None, wanted=(), level=0):
        if level:
            name = ".".join(filter(None, [importer["__package__"].rsplit(".", level - 1)[0], name]))
        module = self._load(name)
        for child in wanted or ():
            if not hasattr(module, child) and self._path_of(f"{name}.{child}"):
                self._load(f"{name}.{child}")
        return module if wanted else self._load(name.partition(".")[0])

    def _load(self, name):
        parent, _, child = name.rpartition(".")
        above = self._load(parent) if parent else None
        if name in self.modules:
            return self.modules[name]
        if not (path := self._path_of(name)):
            return self._standard(name)
        module = self.modules[name] = ModuleType(name)
        module.__package__ = name if path.endswith("/__init__.py") else parent
        self.importing += 1
        try:
            self._execute(path, vars(module))
        except BaseException:
            del self.modules[name]
            raise
        finally:
            self.importing -= 1
        self.loaded[path] = name
        if above:
            setattr(above, child, module)
        return module

    def _standard(self, name):
        if name in _STANDARD:
            return builtins.__import__(name)
        if name != "locale":
            raise ModuleNotFoundError(f"No module named {name!r}")
        locale = ModuleType(name)
        if minor(self.probe.recipe.python) < 12:
            locale.format = str.__mod__
        return locale

    @contextlib.contextmanager
    def _tracing(self):
        before = sys.gettrace()
        sys.settrace(self._record if self.probe.trace else before)
        try:
            yield
        finally:
            sys.settrace(before)

    def _record(self, frame, event, argument):
        code = frame.f_code
        if code.co_filename not in self.own:
            return None
        key = code.co_filename, code.co_qualname
        ran = self.trace.get(key) or Ran(
            *key, is_body=not code.co_flags & inspect.CO_NEWLOCALS, in_import=True
        )
        self.entries += 1
        if event == "call":
            ran = replace(ran, last=self.entries, in_import=ran.in_import and bool(self.importing))
            stack = [outer.f_code for outer, _ in traceback.walk_stack(frame)]
            own = [c.co_name for c in stack if c.co_filename in self.own and "<locals>" not in c.co_qualname]
            ran = ran if ran.under or self.importing else replace(ran, under="".join(own[-1:]))
        elif event == "line" and frame.f_lineno not in ran.lines:
            ran = replace(ran, lines=(*ran.lines, frame.f_lineno), last=self.entries)
        self.trace[key] = ran
        return self._record

    def _line(self, path, number):
        return b"".join(self.sources[path].splitlines()[number - 1 : number]).decode().strip()

    def _frames(self, error):
        places = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        frames = [(code.co_filename, line, code.co_name) for code, line in places]
        if isinstance(error, SyntaxError):
            frames.append((error.filename, error.lineno, "<module>"))
        return [frame for frame in frames if frame[0] in self.sources]

    def _raised(self, error):
        frames, script = self._frames(error), self.probe.script
        return Raised(
            kinds=tuple(kind.__name__ for kind in type(error).__mro__),
            message=str(error),
            lines=tuple(line for path, line, _ in frames if path == script),
            in_script=frames[-1][0] == script,
            in_import=isinstance(error, ImportError)
            or any(path != script and name == "<module>" for path, _, name in frames),
            frames=tuple(
                (path, name, self._line(path, line)) for path, line, name in frames if path in self.own
            ),
        )

    def _traceback(self, error):
        frames = (
            f'  File "{path}", line {line}, in {name}\n    {self._line(path, line)}\n'
            for path, line, name in self._frames(error)
        )
        return f"Traceback (most recent call last):\n{''.join(frames)}{_told(error)}\n"

    def _pytest(self):
        """Run the chosen `test_` functions, and record them as the launcher does."""
        plan = syntax.literal(self.sources[SCRIPT].decode().rpartition("launch(**")[2].strip()[:-1])
        only, without, events = plan["only"], plan["without"], []
        for path in filter(_COPY.match, self.probe.workdir.files):
            file = _COPY.sub("", path)
            chosen = not only or any(test.partition("::")[0] == file for test in only)
            if not (PurePosixPath(file).match("test_*.py") and chosen) or file in without:
                continue
            try:
                names = self._execute(path, {})
            except Exception as error:
                events.append(self._failure(file, error))
                continue
            for name in (name for name in names if name.startswith("test_")):
                if (test := f"{file}::{name}") not in without and (not only or test in only):
                    try:
                        names[name]()
                        event = {"test": test, "state": "passed"}
                    except Exception as error:
                        event = self._failure(test, error)
                    events.append(event | {"collected": 1, "done": 1})
        code = 1 if any(event["state"] == "failed" for event in events) else 0 if events else 5
        lines = "".join(f"{json.dumps(event)}\n" for event in [*events, {"running": ""}])
        return {"code": code, "kept": {EVENTS: lines.encode()}}

    def _failure(self, test, error):
        frames = (
            f"{_COPY.sub('', path) if _COPY.match(path) else f'/site-packages/{path}'}"
            f":{line}: in {name}\n    {self._line(path, line)}\n"
            for path, line, name in self._frames(error)
        )
        text = f"{''.join(frames)}E   {_told(error)}"
        self.printed.append(f"{text}\n")
        return {"test": test, "state": "failed", "message": _told(error), "text": text}


def _told(error):
    return f"{type(error).__name__}: {error}".removesuffix(": ")
