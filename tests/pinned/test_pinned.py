import json
import subprocess
import sys
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uv import find_uv_bin

from firstbad.errors import InputError
from firstbad.pinned import is_pinned_file, read_pinned
from kit import Library

LINUX = {"sys_platform": "linux", "python_version": "3.11", "python_full_version": "3.11.7"}
OLD_WINDOWS = {"sys_platform": "win32", "python_version": "3.9", "python_full_version": "3.9.1"}
PINS = {"flask": "2.2.2", "torch": "2.0.1+cpu", "typing-extensions": "4.8.0"}

# Each gives PINS on LINUX.
SAMPLES = {
    "freeze": "Flask==2.2.2\ntorch==2.0.1+cpu\ntyping_extensions==4.8.0\n",
    "requirements": r"""
        --index-url https://index.invalid/simple
        -f ./wheels --pre
        flask[async] == 2.2.2 \
            --hash=sha256:aa \
            --hash sha256:bb
            # via app \
        colorama==0.4.6 ; sys_platform == "win32"
        torch===2.0.1+CPU  # not 2.1
        typing.extensions==4.7 ; python_version < "3.10"
        typing.extensions>=4,==v4.8.0 ; python_version >= "3.10"
        flask
        """,
    "pip list": """
        Package           Version
        ----------------- ---------
        Flask             2.2.2
        torch             2.0.1+cpu
        typing_extensions 4.8.0

        [notice] A new release of pip is available: 23.0 -> 24.0
        """,
    "pip list -v": """
        Package Version Location Installer
        Flask 2.2.2 /my env/lib pip
        torch 2.0.1+cpu /my env/lib pip
        typing_extensions 4.8.0 /my env/lib
        """,
    "no header": "Flask 2.2.2\ntorch\t2.0.1+cpu\ntyping_extensions (4.8.0)\n",
    "json": json.dumps([{"name": name, "version": version} for name, version in PINS.items()]),
    "micromamba json": json.dumps(
        {"packages": [{"name": name, "version": PINS[name], "build_string": "py_0"} for name in PINS]}
    ),
    "conda list": """
        # packages in environment at /opt/conda:
        #
        # Name             Version     Build          Channel
        flask              2.2.2       pyhd8ed1ab_0   conda-forge
        python             3.11.7      h955ad1f_0
        torch              2.0.1+cpu   pypi_0         pypi
        typing-extensions  4.8.0       hd8ed1ab_0     conda-forge
        typing_extensions  4.8.0       py311h06a4308_0
        """,
    "conda export": "flask=2.2.2=py_0\ntorch=2.0.1+cpu=pypi_0\ntyping_extensions=4.8.0=pyha770c72_0\n",
    "conda env": """
        name: work
        channels:
          - defaults
        dependencies:
          - flask=2.2.2=py_0
          - python=3.11.7=h955ad1f_0
          - pip:
              - torch==2.0.1+cpu
              - typing-extensions==4.8.0
        prefix: /opt/conda
        """,
    "conda env without builds": """
        dependencies:  # by hand
        - conda-forge::flask=2.2.2  # the server
        - python=3.11
        - "torch==2.0.1"
        - pip:
          - torch==2.0.1+cpu
        - typing_extensions 4.8.0
        """,
    "conda export without builds": "flask=2.2.2\npython=3.11.7\ntorch=2.0.1+cpu\ntyping_extensions=4.8.0\n",
    "conda explicit": """
        @EXPLICIT
        https://conda.invalid/noarch/flask-2.2.2-pyhd8ed1ab_0.tar.bz2
        https://conda.invalid/linux-64/pytorch-2.0.1+cpu-py3.11_cpu_0.conda#0a1b
        https://conda.invalid/noarch/typing_extensions-4.8.0-pyha770c72_0.conda
        """,
    "collect_env": """
        Collecting environment information...
        PyTorch version: 2.0.1+cpu
        CUDA used to build PyTorch: 11.8
        CMake version: version 3.22.1
        Python version: 3.11.7 (main, Dec 15 2023, 18:12:31) [GCC 11.2.0] (64-bit runtime)
        Nvidia driver version: 535.104.05

        Versions of relevant libraries:
        [pip3] Flask==2.2.2
        [pip3] torch==2.0.1+cpu
        [conda] torch                     2.0.1+cpu                pypi_0    pypi
        [conda] typing_extensions         4.8.0           py311h06a4308_0
        """,
    "transformers env": """
        - `flask` version: 2.2.2
        - Platform: Linux-5.15.0-x86_64-with-glibc2.35
        - Python version: 3.11.7
        - Typing_extensions version: 4.8.0
        - PyTorch version (GPU?): 2.0.1+cpu (False)
        - Jax version: not installed
        - CUDA version: 12.1
        """,
    "pip inspect": json.dumps({"installed": [{"metadata": {"name": n, "version": PINS[n]}} for n in PINS]}),
    "pipenv": json.dumps(
        {
            "_meta": {"requires": {"python_version": "3.11"}},
            "ci": {"torch": {"version": "==2.0.1+cpu", "index": "cpu"}, "flask": {"version": "==3.0"}},
            "default": {
                "colorama": {"version": "==0.4.6", "markers": "sys_platform == 'win32'"},
                "flask": {"version": "==2.2.2", "extras": ["async"]},
            },
            "develop": {"typing-extensions": {"version": "==4.8.0"}},
        },
        indent=4,
    ),
    "pdm": """
        [metadata]
        content_hash = "sha256:a"
        [[metadata.targets]]
        requires_python = ">=3.9"
        [[package]]
        name = "flask"
        version = "2.2.2"
        groups = ["default"]
        [[package]]
        name = "flask"
        version = "2.2.2"
        extras = ["async"]
        groups = ["default"]
        [[package]]
        name = "torch"
        version = "2.0.1+cpu"
        groups = ["ml"]
        [[package]]
        name = "typing-extensions"
        version = "4.7.0"
        groups = ["dev"]
        marker = 'python_version < "3.10"'
        [[package]]
        name = "typing-extensions"
        version = "4.8.0"
        groups = ["dev"]
        marker = 'python_version >= "3.10"'
        """,
    "uv": """
        version = 1
        [[package]]
        name = "app"
        source = { virtual = "." }
        dependencies = [{ name = "flask", extra = ["ml"] }]
        [package.dev-dependencies]
        dev = [{ name = "typing-extensions", marker = "python_full_version >= '3.10'" }]
        [[package]]
        name = "flask"
        version = "2.2.2"
        source = { registry = "https://index.invalid" }
        optional-dependencies = { ml = [{ name = "torch" }] }
        [[package]]
        name = "torch"
        version = "2.0.1+cpu"
        source = { registry = "https://index.invalid" }
        [[package]]
        name = "typing-extensions"
        version = "4.8.0"
        source = { registry = "https://index.invalid" }
        """,
    "pylock": """
        lock-version = "1.0"
        created-by = "test"
        extras = ["cpu"]
        dependency-groups = ["dev"]
        [[packages]]
        name = "flask"
        wheels = [{ path = "flask-2.2.2-py3-none-any.whl", hashes = { sha256 = "a" } }]
        [[packages]]
        name = "torch"
        version = "2.0.1+cpu"
        marker = "'cpu' in extras"
        wheels = [{ path = "torch-2.0.1+cpu-cp39-cp39-win_amd64.whl", hashes = { sha256 = "a" } }]
        [[packages]]
        name = "typing-extensions"
        marker = "'dev' in dependency_groups"
        sdist = { path = "typing_extensions-4.8.0.tar.gz", hashes = { sha256 = "a" } }
        """,
    "poetry": """
        [[package]]
        name = "Flask"
        version = "2.2.2"
        groups = ["main", "dev"]
        markers = { main = 'sys_platform == "win32"' }
        [[package]]
        name = "torch"
        version = "2.0.1+cpu"
        groups = ["main"]
        markers = 'extra == "cpu"'
        source = { type = "legacy", url = "https://index.invalid" }
        [[package]]
        name = "typing-extensions"
        version = "4.7.0"
        groups = ["main"]
        markers = 'python_version < "3.10"'
        [[package]]
        name = "typing-extensions"
        version = "4.8.0"
        groups = ["main"]
        markers = 'python_version >= "3.10"'
        [extras]
        cpu = ["torch"]
        [metadata]
        content-hash = "a"
        """,
}
SAMPLES = {name: dedent(text).lstrip() for name, text in SAMPLES.items()}

SAVED = {
    "clean": str.encode,
    "PowerShell": lambda text: f"(env) PS C:\\My Work> pip list\n{text}\nPS C:\\> ".replace(
        "\n", "\r\n"
    ).encode("utf-16"),
    "cmd": lambda text: f"C:\\work>py -3.11 -m pip freeze\n{text}\nC:\\work>".encode("utf-8-sig"),
    "bash": lambda text: f"(base) me@box:~/x$ conda list -n x\n{text}\nroot@1a2b:/app# ".encode(),
    "zsh": lambda text: f"me@mac x % cat uv.lock\n{text}\n\x1b[32mme@mac x %\x1b[0m".encode(),
    "notebook": lambda text: f"%pip list\n{text}\nNote: you may need to restart the kernel".encode(),
    "stray byte": lambda text: text.encode() + (b"" if text[0] in "[{" else b"\n# caf\xe9 \xa35\n"),
    "issue": lambda text: f"<details>\n\n```text\n{text}\n```\n</details>".replace(" ", "\xa0").encode(),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pinned")

    def read(content, markers=LINUX):
        (folder / "end").write_bytes(dedent(content).encode() if isinstance(content, str) else content)
        return read_pinned("end", folder, markers)

    return read


@pytest.mark.parametrize("sample", SAMPLES)
def test_every_format_reads_the_same_however_it_was_saved(read, sample):
    for way, save in SAVED.items():
        pinned = read(save(SAMPLES[sample]))
        assert (pinned.pins, pinned.skipped) == (PINS, ()), way


@pytest.mark.parametrize("sample", ["freeze", "pip list", "conda list", "conda export"])
def test_letter_case_is_free(read, sample):
    assert read(SAMPLES[sample].upper()).pins == PINS


@pytest.mark.parametrize(
    ("entry", "sentence"),
    [
        ("-e git+https://me:secret@host.invalid/x.git@abc#egg=My_App", "my-app is an editable install"),
        ("# Editable install with no version control (app==1)\n-e /secret", "app is an editable install"),
        ("-e ./secret", "The entry on line 2 of end is an editable install"),
        ("app @ file:///secret/work", "app comes from a local path"),
        ("app@https://me:secret@host.invalid/app.zip", "app comes from a URL or a repository"),
        ("https://secret@host.invalid/a.zip", "The entry on line 2 of end comes from a URL or a repository"),
        ("secret/app-1.0-py3-none-any.whl", "app comes from a local path"),
        ("app==1.*", "app is not pinned to one version"),
        ("app==0.23ubuntu1", "app has a version that no index accepts"),
        ("Package Version Editable project location\napp 1.0 C:\\secret", "app is an editable install"),
        ("Package Version Location Installer\napp 1.0 /secret /lib pip", "app is an editable install"),
        ("app 1.0 dev_0 <develop>", "app is an editable install"),
        ("tzdata 2024a h04d1e81_0", "conda's tzdata is not a Python distribution"),
        ("libpython=3.11.7=h1_0_cpython", "conda's libpython is not a Python distribution"),
        ("_libgcc_mutex=0.1=main", "conda's _libgcc_mutex is not a Python distribution"),
    ],
)
def test_what_no_index_supplies_is_named_without_its_address(read, entry, sentence):
    pinned = read(f"six==1\n{entry}\n")
    assert (pinned.pins, pinned.skipped) == ({"six": "1"}, (f"{sentence}, so it was left out.",))


def test_conda_names_become_index_names(read):
    pinned = read("""
        matplotlib-base 3.8.0 py39h1_0
        numpy-base 1.24.0 py39h1_0
        numpy 1.26.0 pypi_0 pypi
        pytorch 2.0.1 py3.9_cuda11.8_0 pytorch
        python 3.9.18 h955ad1f_0
        """)
    assert pinned.pins == {"matplotlib": "3.8.0", "numpy": "1.26.0", "torch": "2.0.1"}
    assert pinned.python == "3.9"
    assert [sentence.split()[0] for sentence in pinned.skipped] == ["numpy-base"]


def test_without_builds_conda_pins_what_is_exact_and_on_an_index(read):
    listed = "dependencies:\n  - python=3.9.18\n  - sympy=1.12\n  - pytorch=2.0.1\n  - pytz=2024.1\n"
    pins = {"pytz": "2024.1", "torch": "2.0.1"}
    by_hand = read(f"{listed}  - scipy>=1.2\n  - numpy=1.26.*\n  - pip\n")
    assert (by_hand.pins, len(by_hand.skipped)) == (pins, 4)
    native = ["_libgcc_mutex=0.1", "openssl=3.0.13", "readline=8.2", "tk=8.6", "libgcc=11.2", "mkl=2023.1"]
    exported = read(listed + "".join(f"  - {spec}\n" for spec in [*native, "librosa=0.10.1"]))
    assert (exported.pins, len(exported.skipped)) == (pins | {"librosa": "0.10.1", "sympy": "1.12"}, 6)


@pytest.mark.parametrize(
    ("rest", "pins"),
    [
        ("[pip3] torch==2.5.1\n[conda] Could not collect", {"torch": "2.5.1"}),
        ("[pip3] torch==1.0\n[pip] numpy (1.14.3)", {"numpy": "1.14.3", "torch": "2.5.1+cu124"}),
        ("[pip3] No relevant packages\n[conda] blas 1.0 mkl", {"torch": "2.5.1+cu124"}),
        ("[conda] pytorch 1.13.1 py3.9_0 pytorch\n[conda] numpy 1.2 py39_0", {"torch": "2.5.1+cu124"}),
    ],
)
def test_collect_env_is_believed_about_the_torch_that_it_imported(read, rest, pins):
    assert read(f"It fails here:\n> PyTorch version      : 2.5.1+cu124\n{rest}\nThanks!").pins == pins


@pytest.mark.parametrize(
    "first", ["", "[conda] Could not collect\n", "[comment]\n", "{cut}\n", "```\n", "[12:00:01] done\n"]
)
def test_collect_env_is_neither_json_nor_toml_wherever_it_is_cut(read, first):
    assert read(f"{first}[pip3] numpy==1.24.1\n[pip3] torch==2.0.1").pins == {
        "numpy": "1.24.1",
        "torch": "2.0.1",
    }


def test_locks_name_what_no_index_supplies(read):
    pipenv = {"six": {"version": "==1"}, "app": {"editable": True, "path": "."}, "dep": {"git": "secret"}}
    pdm = """
        package = [
            { name = "six", version = "1", dependencies = ["colorama; sys_platform == 'win32'"] },
            { name = "colorama", version = "1" },
            { name = "app", version = "1", editable = true, path = "." },
            { name = "dep", git = "secret" },
        ]
        [metadata]
        content_hash = "a"
        """
    for lock, more in ((json.dumps({"_meta": {}, "default": pipenv}), set()), (pdm, {"colorama"})):
        assert read(lock).pins == {"six": "1"}
        assert {sentence.split()[0] for sentence in read(lock).skipped} == {"app", "dep"} | more


@pytest.mark.parametrize(
    ("text", "python"),
    [
        *((SAMPLES[name], "3.11") for name in SAMPLES if "without" in name or name.endswith("env")),
        ("Using Python 3.12.1 environment at: env\nsix 1", "3.12"),
        ("# This file is autogenerated by pip-compile with Python 3.10\nsix==1", "3.10"),
        ('requires-python = "==3.12.*"\n' + SAMPLES["uv"], "3.12"),
        ('requires-python = ">=3.12"\n' + SAMPLES["uv"], None),
    ],
)
def test_python(read, text, python):
    assert read(text).python == python


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("six==1\nSix==2", "to 1 in line 1 of end, and to 2 in line 2 of end"),
        ("six==1\n\nflask=2", "line 3 of end: 'flask=2'"),
        ("six==1\n> flask==2", "line 2"),
        ("six==1\n...", "line 2"),
        ("six==1\nflask 2 is broken", "line 2"),
        ("six==1 --hash=sha256:a \\\nflask==2", "line 1"),
        pytest.param("six 1 " + "1" * 99_999 + " ! !", "line 1", id="long"),
        ("<<<<<<< HEAD\nsix==1", "line 1"),
        ("--indx-url https://me:secret@host.invalid", "line 1"),
        ("-r https://me:secret@host.invalid/r.txt", "A URL is included in line 1"),
        ("-r gone.txt", "No such file.*included in line 1"),
        ("flask>=2", "pins no package.*flask is not pinned"),
        ("", "pins no package"),
        ('[project]\nname = "app"', "not a whole uv.lock"),
        ('[{"name": "six"}]', "entry 1"),
        ('{"_meta": {}, "default": {"six": "1"}}', "damaged lock file"),
        ("dependencies:\n  - six=1.0.0\n  - what? no", "line 3"),
        (SAMPLES["uv"].replace("version = 1", "version = 2"), "version 2"),
        (SAMPLES["uv"].rpartition("[[package]]")[0], "'typing-extensions' is missing"),
        (SAMPLES["uv"][:-9], "not valid TOML"),
    ],
)
def test_errors_name_their_cause(read, text, cause):
    with pytest.raises(InputError, match=cause) as error:
        read(text)
    assert "secret" not in str(error.value)


def test_poetry_1_has_its_markers_on_the_edges(read):
    lock = """
        [[package]]
        name = "app"
        version = "1"
        develop = true
        source = { type = "directory", url = "../app" }
        [package.dependencies]
        pywin32 = { version = "*", markers = 'sys_platform == "win32"' }
        six = [
            { version = "1.0", markers = 'python_version < "3.10"' },
            { version = ">=2", markers = 'python_version >= "3.10"' },
        ]
        [[package]]
        name = "pywin32"
        version = "306"
        dependencies = { Helper = "*" }
        [[package]]
        name = "helper"
        version = "1"
        [[package]]
        name = "six"
        version = "1.0"
        [[package]]
        name = "six"
        version = "2.0"
        [metadata]
        content-hash = "a"
        """
    assert read(lock, OLD_WINDOWS).pins == {"helper": "1", "pywin32": "306", "six": "1.0"}
    assert read(lock).pins == {"six": "2.0"}
    assert {sentence.split()[0] for sentence in read(lock).skipped} == {"app", "helper", "pywin32"}


def test_the_forks_of_a_lock_that_uv_wrote(world, index, script):
    index.publish("dep", "1", {}, requires=["winonly; sys_platform == 'win32'"])
    index.publish("dep", "2", {}, requires_python=">=3.10")
    index.publish("winonly", "1", {}, requires=["helper"])
    for name, version in [("helper", "1"), ("engine", "1"), ("engine", "2")]:
        index.publish(name, version, {})
    project = """
        [project]
        name = "app"
        version = "1"
        requires-python = ">=3.9"
        dependencies = ["dep"]
        optional-dependencies = { cpu = ["engine==1"], gpu = ["engine==2"] }
        [tool.uv]
        conflicts = [[{ extra = "cpu" }, { extra = "gpu" }]]
        """
    script(project, "pyproject.toml")
    script('# /// script\n# requires-python = ">=3.9"\n# dependencies = ["dep", "engine==1"]\n# ///\n')
    for command in [
        "export --extra cpu -o pylock.toml",
        "export --extra cpu -o all.txt",
        "lock --script case.py",
    ]:
        subprocess.run(
            [find_uv_bin(), *command.split(), "-p", sys.executable], check=True, capture_output=True
        )

    for end in ["uv.lock", "pylock.toml", "all.txt", "case.py.lock"]:
        assert read_pinned(end, world, LINUX).pins == {"dep": "2", "engine": "1"}, end
        assert read_pinned(end, world, OLD_WINDOWS).pins == {
            "dep": "1",
            "engine": "1",
            "helper": "1",
            "winonly": "1",
        }
    assert read_pinned("uv.lock", world).skipped == (
        "The extra app-gpu conflicts with the rest of the lock file, so it was left out.",
    )


def test_includes_come_from_the_same_revision(tmp_path):
    project = Library(tmp_path)
    project.commit(
        {
            "reqs/dev.txt": "-r ../base.txt\n--constraint=limits.txt\nflask",
            "reqs/limits.txt": "flask==2\nunused==1\nother<3",
            "base.txt": "six==1\n-rreqs/dev.txt",
        }
    )
    project.commit({"base.txt": "six==2"})
    folder = project.path
    assert read_pinned("reqs/dev.txt", folder).pins == {"flask": "2", "six": "2"}
    for end in ["HEAD~1:reqs/dev.txt", "HEAD~1:./dev.txt"]:
        pinned = read_pinned(end, folder / "reqs")
        assert (pinned.pins, pinned.skipped) == ({"flask": "2", "six": "1"}, ())
        assert pinned.constraints == {"unused": "1"}

    for end, cause in [
        ("HEAD:gone.txt", "no such file at HEAD"),
        ("HEAD:reqs", "no such file at HEAD"),
        ("--output=x:base.txt", "no revision --output=x"),
        ("HEAD\nHEAD:base.txt", "not the name of a file"),
        ("gone.txt", "No such file"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_pinned(end, folder)


def test_which_ends_are_files(tmp_path):
    for name in ["frozen", "1.0"]:
        (tmp_path / name).touch()
    files = ["frozen", "./1.0", "gone.TXT", "2024-06-01.txt", "v1.0:uv.lock", "main@{1 day ago 12:00}:reqs"]
    others = [
        "1.0",
        "v2.0.1+cpu",
        "2024-06-01",
        "2024-06-01T12:00:00Z",
        "2024-06-01 12:00+02:00",
        "release/1.0",
    ]
    others += [
        "main",
        "main@{12:00}",
        "https://host.invalid/uv.lock",
        "git@host.invalid:a/b.git",
        "a" * 999,
        "",
    ]
    assert [end for end in files + others if is_pinned_file(end, tmp_path)] == files


SCRAPS = st.sampled_from(
    [*"\n\\#=[]{}\"';@ -.0\0", "-r ", "-e ", "==", "1", "[]", "{}", "true", "é", "", "extra"]
)


@st.composite
def damaged(draw):
    text = draw(st.sampled_from(list(SAMPLES.values())))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(SCRAPS) + text[start + draw(st.integers(0, 12)) :]
    return text.encode()


@settings(max_examples=150)
@given(damaged())
def test_damage_gives_pins_or_an_input_error(read, content):
    try:
        pinned = read(content)
    except InputError as error:
        assert error.cause and error.advice
    else:
        assert (
            read("\n".join(f"{name}=={version}" for name, version in pinned.pins.items())).pins == pinned.pins
        )
