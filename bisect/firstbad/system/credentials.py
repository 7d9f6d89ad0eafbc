"""Finding the secrets that a script can get at: in variables, `.env` files and the usual login files."""

import base64
import io
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

_PREFIX = (
    r"gh[pousr]_|github_pat_|gl(?:pat|ptt|rt|dt)-|sk-(?:proj|ant|svcacct|admin|or)-|[sr]k_(?:live|test)_"
    r"|whsec_|xox[a-z]-|xapp-|pypi-Ag|dop_v1_|dckr_pat_|shpat_|AIza|ya29\."
)
_SHORT_PREFIX = r"hf_|sk-|npm_|gsk_|xai-|r8_|SG\."  # names start so too
# Well-known tokens, whole or with their middle left out. What may fail to match is bounded, to stay linear.
TOKEN = re.compile(
    r"(?:(?<![\w-])|(?<=\\[nt])|(?<=%[0-9A-F]{2}))(?:"
    rf"(?:{_PREFIX})(?:[\w-]{{0,200}}\.\.\.[\w-]+|[\w-]{{20,}})"
    rf"|(?:{_SHORT_PREFIX})(?:[A-Za-z0-9]{{6,200}}\.\.\.[A-Za-z0-9]{{8,}}"
    r"|[A-Za-z0-9]{22}[\w-]*(?:\.[\w-]{20,})?)"
    r"|A[KS]IA[A-Z0-9]{16}\b"
    r"|eyJ[\w-]{8,2000}\.eyJ[\w-]{8,}(?:\.[\w-]*)?)"
    r"|(?:(?<=Bearer )|(?<=Authorization: Basic ))(?=[\w.~+/-]{0,40}\d)[\w.~+/-]{16,}=*"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    r"|(?<=PRIVATE KEY-----)(?:(?:\s|\\[nr]|E )++[A-Za-z0-9+/=]{4,}+(?=[\r\n\\'\"]|\Z))+",
    re.ASCII,
)

# Names are matched as their words, in lower case, with `_` between them.
_SECRET_NAME = re.compile(
    r"passw(or)?d|passphrase|secret(?![a-z])|(token|(api|access|secret|private)_?key|(^|_)(pass|pw|pat)|_pwd)$"
)
_DOUBTFUL_NAME = re.compile(
    r"(keys?|tokens?|secrets|auth|authorization|cred(ential)?s?|dsn|cookies?|salt|jwt|bearer|webhook)(_|$)"
)
_SETTING_NAME = re.compile(
    r"(^|_)(max|min|num|use|pad|eos|bos|unk|sep|cls|mask|sort|primary|foreign|partition|cache|public|config)_"
    r"(new_)?(keys?|tokens?|auth)$"
    r"|(^|_)(file|path|dir|name|type|mode|method|provider|backend|algorithm|user|username|host|region|length"
    r"|model(_id)?|version|sha|commit|rev|revision|ref|digest|checksum|url|uri|endpoint)$"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SETTING = re.compile(r"(?i)true|false|yes|no|on|off|none|null|(en|dis)abled|required|[01]|<.*>|\$\{.*\}|")
_PLAIN = re.compile(r"[A-Za-z]{1,10}([_. -][A-Za-z]{1,10})?|v?[\d.]{1,11}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LOGIN = re.compile(r"://([^\s:/@]{0,256})(?::(?!\d+/)([^\s'\"]{1,256}))?@")
_PAIR = re.compile(
    r"""(?<![\w-])([\w-]++)["']?[ \t]*+[=:][ \t]*+"""
    r"""(?=(?:"([^"\n]{0,8192}+)"|'([^'\n]{0,8192}+)'|([^\s;&,"']{1,512}+)))"""
)
_NETRC_PASSWORD = re.compile(r'(?<!\S)password\s+"?([^\s"]+)')

_ENV_FILE = re.compile(r"(?i)\.env(rc|[._-].*)?|.*\.env|\.flaskenv|\.secrets?")
_LOGIN_FILE = re.compile(
    r"(?i)(.*[._-])?(secrets?|credentials?|creds|token|(api_?)?keys?|password|auth|service.account|config|settings)"
    r"([._-].*)?\.(json|toml|ya?ml|ini|cfg|conf|txt)|\.?(credentials|token|api_?key)|.*\.key|[._]netrc|\.pgpass"
    r"|\.(npmrc|pypirc|git-credentials)"
)
_SETTINGS_FILE = re.compile(r"(?i).*\.(json|toml|ya?ml|ini|cfg|conf|properties|py)|\.[\w-]+")
_JOINED = re.compile(r"""["'] ?[/,] ?["']""")  # as in `".kit" / "login.json"`
_IN_HOME = (
    *(
        ".aws/credentials",
        ".cache/huggingface/token",
        ".cache/huggingface/stored_tokens",
        ".huggingface/token",
    ),
    *(
        ".config/gh/hosts.yml",
        ".config/gcloud/application_default_credentials.json",
        ".config/git/credentials",
    ),
    *(".docker/config.json", ".kube/config", ".kaggle/kaggle.json", ".config/kaggle/kaggle.json", ".my.cnf"),
    *(".streamlit/secrets.toml", ".databrickscfg", ".modal.toml", ".s3cfg", ".boto", ".vault-token"),
    *(".ssh/id_rsa", ".ssh/id_ecdsa", ".ssh/id_ed25519"),
)
_LARGEST_FILE = 2**17
_MOST_ENTRIES = 5000  # that are looked at in one folder, and in all below the script's


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's name says that its value is a secret, and the value is no ordinary setting."""
    words = _words(name)
    if _SETTING_NAME.search(words) or _SETTING.fullmatch(value) or _is_path(value):
        return False
    return bool(_SECRET_NAME.search(words) or (_DOUBTFUL_NAME.search(words) and not _PLAIN.fullmatch(value)))


def in_variable(name: str, value: str, *, inherited: bool = False) -> Iterator[str]:
    """The secrets in a variable. Shells and CI jobs are full of ids, so an inherited one is no secret."""
    yield from in_text(value)
    if "://" in value:
        if is_secret(name, value) or "hook" in f"{name} {value}".lower():
            yield from filter(_looks_random, re.split(r"[/?&=]", value)[3:])
    elif is_secret(name, value):
        if not value.startswith(("{", "-----")):  # else its secrets are those within it
            yield re.sub(r"^(Bearer|Basic|Token) ", "", value)
    elif "\n" in value.strip():
        yield from (
            secret for line in value.splitlines() for secret in in_variable(name, line, inherited=inherited)
        )
    elif not (_SETTING_NAME.search(_words(name)) or _is_path(value) or re.search(r"\s|:/|^[/~.]", value)):
        is_id = inherited and not (re.search("[a-z]", value) and re.search("[G-Z]", value))
        if not is_id and (_looks_random(value) or _UUID.fullmatch(value)):
            yield value


def in_text(text: str) -> Iterator[str]:
    """Well-known tokens, logins in addresses, and the values of `password = ...` and the like."""
    yield from in_code(text)
    for name, *spellings in _PAIR.findall(text):
        value = "".join(spellings)
        if is_secret(name, value) and "://" not in value and not value.startswith(("{", "[", "-----")):
            yield value


def in_settings(text: str) -> Iterator[str]:
    """The random values of `api_key = ...` and the like, in a file that holds much else."""
    yield from TOKEN.findall(text)
    for name, *spellings in _PAIR.findall(text):
        value = "".join(spellings)
        is_named = _SECRET_NAME.search(_words(name)) and is_secret(name, value)
        if is_named and re.fullmatch(r"[\w+/=.~!@#$%^&*-]+", value) and _looks_random(value):
            yield value


def in_code(text: str) -> Iterator[str]:
    """Well-known tokens, and logins in addresses."""
    for token in TOKEN.findall(text):
        yield from re.split(r"\s+|\\[nr]", token)
    for user, password in _LOGIN.findall(text):
        if password or not _PLAIN.fullmatch(user):
            yield base64.b64encode(os.fsencode(unquote(f"{user}:{password}"))).decode()
            if password != user:  # as in `postgres:postgres`, which is a word before it is a password
                yield password or user


def in_environment(variables: Mapping[str, str]) -> Iterator[str]:
    """The secrets in inherited variables, in the files that they name, and in the home's login files."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (pathlib raises if there is none)
    files = [*(home / name for name in _IN_HOME), *_login_files(home)]
    for name, value in variables.items():
        yield from in_variable(name, value, inherited=True)
        words = re.sub(r"_(file|path)$", "", _words(name))
        if name == "HF_HOME":
            files += [Path(value, "token"), Path(value, "stored_tokens")]
        elif _SECRET_NAME.search(words) or re.search(
            r"(key|credentials|netrc|kubeconfig|pgpassfile)$", words
        ):
            files += [Path(value)] * _is_path(value)
    for path in files:
        yield from _in_file(path)
    programs = [folder for folder in _subfolders(home) if folder.name.startswith(".")]
    for config in {home / ".config", Path(variables.get("XDG_CONFIG_HOME") or home / ".config")}:
        programs += _subfolders(config)
    for folder in programs:
        for path in _login_files(folder):
            yield from in_settings(_text(path))


def near(folder: Path) -> Iterator[str]:
    """The secrets in `.env` files and their relatives: in a folder, above it, and two levels below it."""
    folder = folder.absolute()
    below = (inner for child in _subfolders(folder) for inner in (child, *_subfolders(child)))
    entries = itertools.islice((entry for inner in below for entry in _entries(inner)), _MOST_ENTRIES)
    files = [Path(entry) for entry in entries if _holds_logins(entry.name)]
    files += [path for above in (folder, *folder.parents) for path in _login_files(above)]
    for path in files:
        yield from _in_file(path)


def in_files_named(code: str, folder: Path) -> Iterator[str]:
    """The secrets in the files that code names or imports, taken from its folder and from the home."""
    imports = re.findall(r"\b(?:from|import) +(\w[\w., ]*)", code)
    modules = re.findall(r"\w[\w.]*", " ".join(imports))
    words = {f"{module.replace('.', '/')}.py" for module in modules}
    for word in words.union(re.findall(r"[\w./~-]+", f"{code} {_JOINED.sub('/', code)}")):
        name = word[-255:].rpartition("/")[2]
        if _holds_logins(name) or _SETTINGS_FILE.fullmatch(name):
            for spelling in (word, f"~/{word}"):
                path = folder / os.path.expanduser(spelling)  # noqa: PTH111
                yield from _in_file(path) if _holds_logins(name) else _in_settings_file(path)


def _text(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_text("utf-8-sig", "replace")
    return ""


def _in_settings_file(path: Path) -> Iterator[str]:
    text = _text(path)
    is_one_word = not path.suffix and len(text.split()) == 1
    return in_variable("", text.strip()) if is_one_word else in_settings(text)


def _in_file(path: Path) -> Iterator[str]:
    text = _text(path)
    if _ENV_FILE.fullmatch(path.name):
        from dotenv.parser import parse_stream  # `dotenv_values` would log each line that it cannot read

        for binding in parse_stream(io.StringIO(text)):
            yield from in_variable(binding.key or "", binding.value or "")
    elif path.name.endswith("netrc"):
        yield from _NETRC_PASSWORD.findall(text)
    elif path.name.endswith("pgpass"):
        yield from (line.split(":", 4)[-1] for line in text.splitlines() if line.count(":") >= 4)
    elif re.fullmatch(r"[^\s{\[]+", word := text.strip()) and not _PLAIN.fullmatch(word):
        yield from in_variable("secret", word)
    yield from in_text(text)


def _holds_logins(name: str) -> bool:
    return bool(_ENV_FILE.fullmatch(name) or _LOGIN_FILE.fullmatch(name))


def _login_files(folder: Path) -> list[Path]:
    """Return a folder's files that may hold logins.

    `.env` is asked for by name, since a folder may be too large to list, or not allow it.
    """
    return [folder / ".env", *(Path(entry) for entry in _entries(folder) if _holds_logins(entry.name))]


def _subfolders(folder: Path) -> list[Path]:
    skipped = (".git", ".venv", "venv", "node_modules", "__pycache__")
    return sorted(
        Path(entry)
        for entry in _entries(folder)
        if entry.is_dir(follow_symlinks=False) and entry.name not in skipped
    )


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        return list(itertools.islice(entries, _MOST_ENTRIES))
    return []


def _words(name: str) -> str:
    return "_".join(word.lower() for word in _WORD.findall(name) if not word.isdecimal())


def _is_path(value: str) -> bool:
    return "/" in value and os.path.exists(value)  # noqa: PTH110 (pathlib raises if it is too long)


def _looks_random(text: str) -> bool:
    """Whether digits, capitals and small letters take turns more often, or less, than in any name."""
    if len(re.findall(r"(?i)[a-z](?=\d)|\d(?=[a-z])", text)) >= 8:
        return True
    for run in re.findall(r"[A-Za-z0-9]{12,}", text):
        is_name = len(run) < 20 and 2 * len("".join(re.findall("[A-Z][a-z]{2,}", run))) > len(run)
        is_choppy = 3 * len(_WORD.findall(run)) > len(run) or len(re.findall(r"\d+", run)) >= 3
        if (is_choppy and not is_name) or re.search("[a-z]{24}", run):
            return True
    return False
