"""A home and a temp folder for one run, so that nothing a run caches can answer for another version.

The home links to each entry of the user's, which keeps their files readable. Caches are left out of it,
but for those that hold downloads.
"""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from firstbad.store.cache import remove

# Paths from the home. An existing entry of a shared folder is linked; a new one stays with the run.
_SHARED = ("", ".config", ".local", ".local/share", ".local/state", "Library")
_CACHES = (".cache", "Library/Caches")
_COMPILED = (".triton", ".nv", ".cupy", ".numba", ".cython", ".theano", ".aesara", ".pytensor", ".tvm")
_DOWNLOADS = (
    *("nltk_data", "scikit_learn_data", "tensorflow_datasets", "seaborn-data", "gensim-data", ".keras"),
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


class Home:
    def __init__(self, folder: Path, inherited: Mapping[str, str]) -> None:
        self._root, self._saved = folder / "own", folder / "saved"
        self.temp = self._root / "tmp"
        home = Path(inherited.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 - it never raises
        # Each of our folders, the user's that it stands for, and its usual path from the home.
        self._mirrors = [(self._root / "home", home, "")]
        self.variables = {"HOME": str(self._root / "home"), "TMPDIR": str(self.temp)}
        for name, usual in _XDG.items():
            if inherited.get(name):
                self._mirrors.append((self._root / name, Path(inherited[name]), usual))
                self.variables[name] = str(self._root / name)
        # Numba would otherwise cache beside the installed files.
        self._caches = ["NUMBA_CACHE_DIR", *(name for name in _CACHE_VARIABLES if name in inherited)]
        self.variables |= {name: str(self._root / name) for name in self._caches}

    @contextlib.contextmanager
    def lived_in(self, source: str = "") -> Iterator[None]:
        """Set it up as it was last saved. What the script's `source` names of the user's caches is linked."""
        if self._saved.exists():
            shutil.copytree(self._saved, self._root, symlinks=True)
        for name in ("tmp", *self._caches):
            (self._root / name).mkdir(parents=True, exist_ok=True)
        for mirror in self._mirrors:
            _fill(*mirror, _JOINED.sub("/", source))
        try:
            yield
        finally:
            self._keep_downloads()
            remove(self._root)

    def save(self) -> None:
        """Start later runs from here: the modules that forks find imported may have made folders."""
        self._keep_downloads()
        remove(self._saved)
        with contextlib.suppress(shutil.Error):  # a socket cannot be copied, and the rest still is
            shutil.copytree(self._root, self._saved, symlinks=True)

    def _keep_downloads(self) -> None:
        """A first download had no folder to be linked to. It goes where the script meant to put it."""
        for own, real, usual in self._mirrors:
            for path in (Path(each).relative_to(usual) for each in _DOWNLOADS if each.startswith(usual)):
                if (own / path).is_dir() and (own / path).resolve() == own.resolve() / path:
                    arriving = real / path.with_name(f".{path.name}-{os.urandom(4).hex()}")
                    with contextlib.suppress(OSError):  # a read-only home, or a run beside us was first
                        arriving.parent.mkdir(parents=True, exist_ok=True)
                        shutil.move(own / path, arriving)
                        arriving.rename(real / path)
                    remove(arriving)


@contextlib.contextmanager
def new_home(folder: Path, inherited: Mapping[str, str]) -> Iterator[Home]:
    home = Home(folder, inherited)
    with contextlib.ExitStack() as held:
        if len(str(home.temp)) > _LONGEST_TEMP:
            short = Path(tempfile.gettempdir(), f"firstbad-{os.urandom(4).hex()}")
            short.symlink_to(home.temp)
            held.callback(short.unlink, missing_ok=True)
            home.variables["TMPDIR"] = str(short)
        yield home


def _fill(own: Path, real: Path, usual: str, source: str) -> None:
    own.mkdir(parents=True, exist_ok=True)
    try:
        names = [entry.name for entry in real.iterdir()]
    except OSError:
        return
    for name in names:
        path = f"{usual}/{name}".lstrip("/")
        if path in _SHARED or path in _CACHES or any(each.startswith(f"{path}/") for each in _DOWNLOADS):
            _fill(own / name, real / name, path, source)
        elif path in _DOWNLOADS or path in source or (usual in _SHARED and path not in _COMPILED):
            with contextlib.suppress(FileExistsError):
                (own / name).symlink_to(real / name)
