"""A home and a temp folder for one run, so that nothing a run caches can answer for another version.

The home links to each entry of the user's, which keeps their files readable, and `agent/guard.py` turns a
link into a copy before anything is written through it. Caches are left out. Downloads are shared.
"""

import contextlib
import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from firstbad.probe.agent import guard, landlock
from firstbad.probe.copies import size_of, within
from firstbad.store.cache import Cache, remove
from firstbad.system import processes

# Paths from the home. Every existing entry of these folders is linked.
_LINKED = ("", ".config", ".local", ".local/share", ".local/state", "Library", ".keras", ".cargo")
_CACHES = (".cache", "Library/Caches")
_COMPILED = (".triton", ".nv", ".cupy", ".numba", ".cython", ".theano", ".aesara", ".pytensor", ".tvm")
_DOWNLOADS = (
    *("nltk_data", "scikit_learn_data", "tensorflow_datasets", "seaborn-data", "gensim-data"),
    *(".keras/datasets", ".keras/models", ".cargo/registry", ".cargo/git", ".rustup", ".npm"),
    *(
        f"{cache}/{name}"
        for cache in _CACHES
        for name in (
            *("huggingface", "modelscope", "kagglehub", "whisper", "clip", "ms-playwright", "selenium"),
            *("torch/hub", "torch/checkpoints", "torch/transformers", "torch/sentence_transformers"),
            *("pooch", "scikit-image", "scipy-data", "seaborn", "librosa", "xarray_tutorial_data"),
        )
    ),
)
_DOWNLOAD_VARIABLES = re.compile(
    r"HF_(HOME|\w+_CACHE)|(HUGGINGFACE_HUB|TRANSFORMERS|MODELSCOPE|KAGGLEHUB)_CACHE|PLAYWRIGHT_BROWSERS_PATH"
    r"|(TORCH|KERAS|SENTENCE_TRANSFORMERS)_HOME|(NLTK|SCIKIT_LEARN|SEABORN)_DATA|(TFDS|GENSIM)_DATA_DIR"
)
_XDG = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}
_CACHE_VARIABLES = (
    *("TRITON_CACHE_DIR", "TRITON_HOME", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "CUPY_CACHE_DIR"),
    *("PYTORCH_KERNEL_CACHE_PATH", "CUDA_CACHE_PATH", "JAX_COMPILATION_CACHE_DIR", "CYTHON_CACHE_DIR"),
    *("PIP_CACHE_DIR", "TEMP", "TMP"),
)
_JOINED = re.compile(r"""["'] ?[/,] ?["']""")  # as in `".cache" / "data"`
_LONGEST_TEMP = 60  # a socket's whole path has about 100 characters
_COPIED_BYTES, _COPIED_FILES = 16 * 2**20, 500  # for each run, where there is no guard

can_guard = functools.cache(guard.available)


class Home:
    def __init__(self, folder: Path, inherited: Mapping[str, str], cache: Path) -> None:
        self._root, self._saved, self._log = folder / "own", folder / "saved", folder / "refused"
        self.limits = folder / "limits"  # where the guard looks for them
        self.temp = self._root / "tmp"
        home = Path(inherited.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 - it never raises
        # Each of our folders, the user's that it stands for, and its usual path from the home.
        self._mirrors = [(self._root / "home", home, "")]
        self.variables = {"HOME": str(self._root / "home"), "TMPDIR": str(self.temp)}
        for name, usual in _XDG.items():
            if inherited.get(name) and Path(inherited[name]) == home / usual:
                self.variables[name] = str(self._root / "home" / usual)
            elif inherited.get(name):
                self._mirrors.append((self._root / name, Path(inherited[name]), usual))
                self.variables[name] = str(self._root / name)
        # Numba would otherwise cache beside the installed files.
        self._caches = ["NUMBA_CACHE_DIR", *(name for name in _CACHE_VARIABLES if name in inherited)]
        self.variables |= {name: str(self._root / name) for name in self._caches}
        # Hugging Face keeps the user's login among its downloads, where `login` would replace it.
        hub = inherited.get("HF_HOME") or Path(
            inherited.get("XDG_CACHE_HOME") or home / ".cache", "huggingface"
        )
        self._token = Path(inherited.get("HF_TOKEN_PATH") or Path(hub, "token")).absolute()
        self.variables["HF_TOKEN_PATH"] = str(self._root / "login/token")
        self._shared = [
            cache,
            *(real / path for _, real, usual in self._mirrors for path in _downloads(usual)),
        ]
        self._shared += [
            Path(value) for name, value in inherited.items() if value and _DOWNLOAD_VARIABLES.fullmatch(name)
        ]
        # Even inside a cache, as under uvx, what runs need must stay readable.
        values = (value for name, value in inherited.items() if name not in self.variables)
        self._needed = " ".join([str(cache), guard.__file__, sys.prefix, sys.base_prefix, *values])

    @property
    def folders(self) -> list[tuple[Path, str, str]]:
        """Return each folder of ours, a name for it that is the same in every run, and the user's folder."""
        return [
            (self.temp, "$TMPDIR", tempfile.gettempdir()),
            *((self._root / name, "$TMPDIR", "") for name in self._caches),
            *((own, f"~/{usual}".rstrip("/"), str(real)) for own, real, usual in self._mirrors),
        ]

    def guarded(self, command: Sequence[str | Path], *, real_paths: bool) -> list[str]:
        """The command, run so that it cannot change the user's home.

        With `real_paths` it is slower, but writes that spell out the user's home work, and are not refused.
        """
        own, real, _ = self._mirrors[0]
        if can_guard():
            paths = map(os.path.realpath, (self._log, own, real, *self._shared))
            agent = [guard.__file__, "all" if real_paths else "writes", *paths]
        elif landlock.available() and real.resolve().parents:
            agent = [landlock.__file__, *map(str, (*_all_but(real), *self._shared))]
        else:
            return list(map(str, command))
        return [sys.executable, "-IS", "-Wignore", *agent, "--", *map(str, command)]

    def refused(self, output: str) -> list[str]:
        """The paths that the last run, which printed this, was kept from using."""
        if not can_guard():  # Landlock keeps no log
            homes = "|".join(re.escape(str(path)) for path in self._mirrors[0][:2])
            lines = [line for line in output.splitlines() if "Permission denied" in line]
            return re.findall(rf"(?:{homes})/[^\s'\":]+", "\n".join(lines))
        if not self._log.exists():
            return []
        paths = self._log.read_text(errors="replace").split("\0")[:-1]
        self._log.unlink()
        return paths

    @contextlib.contextmanager
    def in_use(self, source: str = "") -> Iterator[None]:
        """Set it up as it was last saved. What the script's `source` names of the user's caches is linked."""
        if self._saved.exists():
            shutil.copytree(self._saved, self._root, symlinks=True)
        for name in ("tmp", *self._caches):
            (self._root / name).mkdir(parents=True, exist_ok=True)
        named = f"{_JOINED.sub('/', source)} {self._needed}"
        links = [link for mirror in self._mirrors for link in _fill(*mirror, named)]
        (self._root / "login").mkdir(mode=0o700, exist_ok=True)
        for name, file in zip(
            guard.LOGINS, (self._token, self._token.with_name(guard.LOGINS[1])), strict=True
        ):
            with contextlib.suppress(OSError):
                (self._root / "login" / name).symlink_to(f"{guard.MARK}{file.resolve(strict=True)}")
                links.append(self._root / "login" / name)
        if not can_guard():
            _copy_smallest(links)
        try:
            yield
        finally:
            self._keep_downloads()
            remove(self._root)

    def save(self) -> None:
        """Start later runs from here: the modules that forks find imported may have made folders."""
        self._keep_downloads()
        remove(self._saved)
        remove(self._root / guard.COUNTING)
        with contextlib.suppress(shutil.Error):  # a socket cannot be copied, and the rest still is
            shutil.copytree(self._root, self._saved, symlinks=True)

    def _keep_downloads(self) -> None:
        """A first download had no folder to be linked to. It goes where the script meant to put it."""
        for own, real, usual in self._mirrors:
            for path in _downloads(usual):
                if (own / path).is_dir() and (own / path).resolve() == own.resolve() / path:
                    arriving = real / path.with_name(f".{path.name}-{os.urandom(4).hex()}")
                    with contextlib.suppress(OSError):  # a read-only home, or a run beside us was first
                        arriving.parent.mkdir(parents=True, exist_ok=True)
                        shutil.move(own / path, arriving)
                        arriving.rename(real / path)
                    remove(arriving)


@contextlib.contextmanager
def new_home(cache: Cache, inherited: Mapping[str, str]) -> Iterator[Home]:
    with contextlib.ExitStack() as held:
        home = Home(held.enter_context(cache.scratch()), inherited, cache.root)
        if len(str(home.temp)) > _LONGEST_TEMP:
            short = Path(tempfile.gettempdir(), f"firstbad-{os.urandom(4).hex()}")
            short.symlink_to(home.temp)
            held.callback(short.unlink, missing_ok=True)
            home.variables["TMPDIR"] = str(short)
        yield home


def call_in_new_home(
    cache: Cache, command: Sequence[str | Path], env: Mapping[str, str], cwd: Path
) -> processes.Finished:
    """`processes.call` for a command that may run a package's build."""
    with new_home(cache, env) as home:
        for real_paths in (False, True):
            with home.in_use(" ".join(map(str, command))):
                done = processes.call(
                    home.guarded(command, real_paths=real_paths), {**env, **home.variables}, cwd
                )
            if not (home.refused(done.output) and done.code):
                break
    return done


def _all_but(folder: Path) -> Iterator[Path]:
    """What lies beside the folder and beside its parents, since Landlock can only allow."""
    inner = folder.resolve()
    for parent in inner.parents:
        with contextlib.suppress(OSError):
            yield from (path for path in parent.iterdir() if path != inner and not path.is_symlink())
        inner = parent


def _downloads(usual: str) -> list[Path]:
    return [Path(path).relative_to(usual) for path in _DOWNLOADS if path.startswith(usual)]


def _fill(own: Path, real: Path, usual: str, source: str) -> Iterator[Path]:
    """Link to the entries of `real`, and yield the new links, but for those to downloads."""
    own.mkdir(parents=True, exist_ok=True)
    try:
        names = [entry.name for entry in real.iterdir()]
    except OSError:
        return
    for name in names:
        path = f"{usual}/{name}".lstrip("/")
        with contextlib.suppress(FileExistsError):
            if (
                path in _LINKED
                or path in _CACHES
                or any(inner.startswith(f"{path}/") for inner in _DOWNLOADS)
            ):
                yield from _fill(own / name, real / name, path, source)
            elif path in _DOWNLOADS:
                (own / name).symlink_to(real / name)
            elif path in source or (usual in _LINKED and path not in _COMPILED):
                (own / name).symlink_to(f"{guard.MARK}{real.absolute() / name}")
                yield own / name


def _copy_smallest(links: list[Path]) -> None:
    """Replace as many of the links by copies as a run can afford. Settings and most state are small."""
    found = {
        link: entries
        for link in links
        if (entries := within(link.resolve(), (), _COPIED_BYTES, _COPIED_FILES))
    }
    size, count = _COPIED_BYTES, _COPIED_FILES
    for link, entries in sorted(found.items(), key=lambda pair: (len(pair[1]), size_of(pair[1]))):
        if size_of(entries) <= size and len(entries) <= count and (link.is_file() or link.is_dir()):
            size, count = size - size_of(entries), count - len(entries)
            link.unlink()
            for entry in entries:
                copy = link / entry.path.relative_to(entries[0].path)
                with contextlib.suppress(OSError):  # with its mode, as that of a key must stay private
                    copy.mkdir(entry.mode | 0o700) if entry.is_folder else shutil.copy2(entry.path, copy)
