"""A script's secrets show nowhere, whole or in part, and its ordinary settings stay readable."""

import base64
import json
import os
import random
import string
import textwrap
from pathlib import Path
from urllib.parse import quote

import pytest

from firstbad.cases.case import load_case
from firstbad.cases.settings import Settings
from firstbad.envs.uv import Uv
from firstbad.groups import Group, Kind, Suite
from firstbad.index.config import find_indexes
from firstbad.outcome import Status
from firstbad.probe.redacted import redacted
from firstbad.probe.request import Raised, Run
from firstbad.report.folder import to_json
from firstbad.report.groups import as_result, suite_comment
from firstbad.result import Details
from firstbad.suite.junit import read_junit
from firstbad.system.processes import call
from firstbad.system.redact import redact

JOB_FILES = [
    "GITHUB_STEP_SUMMARY",
    "GITHUB_OUTPUT",
    "GITHUB_ENV",
    "GITHUB_PATH",
    "GITHUB_STATE",
    "DRONE_OUTPUT",
]
SETTINGS = [
    "DEBUG=true",
    "HEAD=Wav2Vec2ForCTC",
    "ORG=sentencetransformers",
    "LANG=en_US.UTF-8",
    "MODEL=meta-llama/Llama-3.1-8B-Instruct",
    "ENGINE=claude-3-5-sonnet-20241022",
    "ARCH=Qwen2VLForConditionalGeneration",
    "TORCH=2.1.0+cu118",
    "STAGE=production",
    "MAX_TOKENS=100000",
    "AUTH=anonymous",
    "PAD_TOKEN=<|endoftext|>",
    "SORT_KEY=customer_identifier",
    "TOKENIZERS_PARALLELISM=false",
    "AUTH_MODE=certificate",
    "SECRET_NAME=billing-service",
    "API_URL=https://example.org/v1/chat",
    "TOKEN_FILE=/etc/passwd",
    "USE_AUTH=disabled",
    "GIT_COMMIT=5f3a9c1e7b2d4680ace13579bdf02468a1b2c3d4",
    "DB=postgresql://postgres:postgres@db/postgres",
]


@pytest.fixture
def key(request, world, monkeypatch, tmp_path):
    """Each test has its own, since a process never forgets a secret."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return "".join(random.Random(request.node.name).choices(string.ascii_letters + string.digits, k=40))


def shows(secret, text):
    return any(secret[n : n + 8] in text for n in range(len(secret) - 7))


def text_in(*folders):
    return "".join(
        path.read_text("latin-1") for folder in folders for path in folder.iterdir() if path.is_file()
    )


@pytest.mark.parametrize(
    "entry",
    [
        *(
            f"{name}=KEY"
            for name in ("STRIPE_KEY", "X_AUTH", "GH_PAT", "DB_PASS", "SECRET_KEY_BASE", "apiKey")
        ),
        *("DATABASE_URL=postgres://me:KEY@db/app", "CACHE=redis://:KEY@db", "SENTRY_DSN=https://KEY@host/1"),
        *("PG_DSN=host=db password=KEY", "STORE=Name=a;AccountKey=KEY;", 'APP={"client_secret": "KEY"}'),
        "CHAT_WEBHOOK=https://host/api/KEY",
    ],
)
@pytest.mark.parametrize("given", [False, True])
def test_a_variables_secret_is_hidden(entry, given, key, script, monkeypatch):
    key = key.lower()
    name, value = entry.split("=", 1)
    if given:
        load_case(script("pass"), (), {"env": {name: value.replace("KEY", key)}})
    else:
        monkeypatch.setenv(name, value.replace("KEY", key))
    assert redact(f"refused {key}.") == "refused ***."


@pytest.mark.parametrize(
    "name, text",
    [
        ("cases/.env", "\ufeffexport SERVICE='KEY' # mine\r\n"),
        ("../.env.local", 'not a setting\nOPENAI="KEY"'),
        ("cases/config/prod.env", "A=KEY"),
        (".streamlit/secrets.toml", 'api_key = "KEY"'),
        ("cases/token.txt", "KEY\n"),
        ("~/keys/far/away/.env", "A=KEY"),
        ("~/.netrc", "machine host login me password KEY"),
        ("~/.pgpass", "db:5432:app:me:KEY"),
        ("~/.git-credentials", "https://me:KEY@host"),
        ("~/.aws/credentials", "[default]\naws_secret_access_key = KEY"),
        ("~/.cache/huggingface/token", "KEY"),
        ("~/.kaggle/kaggle.json", '{"username":"me","key":"KEY"}'),
        ("~/.config/gh/hosts.yml", "host:\n  oauth_token: KEY"),
        ("cases/.env", 'TWO="first\nKEY"'),
        ("cases/local.py", 'API_TOKEN = "KEY"'),
        ("cases/params.yaml", "rate: 1\napi_key: KEY"),
        ("~/.service", "KEY\n"),
        ("~/keys/mine.toml", 'token = "KEY"'),
        ("~/.config/kit/config.yaml", "api_key: KEY"),
        ("~/.kit/credentials.json", '{"token": "KEY"}'),
    ],
)
def test_a_files_secret_is_hidden(name, text, key, script):
    path = Path(name).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace("KEY", key))
    source = "load('~/keys/far/away/.env', 'params.yaml', H / '.service', H / 'keys' / 'mine.toml')"
    load_case(script(f"import os, local\n{source}", "cases/case.py"), (), {})
    assert redact(f"refused {key}, {key.lower()}.") == "refused ***, ***."


def test_a_scripts_own_key_is_hidden_and_its_code_is_not(key, script):
    code = "token = tokenizer.eos_token_id\nsecret = make_x509_v3_sha256(2)"
    load_case(script(f"{code}\nconnect(api_key='{key}')"), (), {})
    assert redact(f"{code} {key}") == f"{code} ***"


@pytest.mark.parametrize(
    "shape",
    [
        "ghp_{}",
        "hf_{}",
        "sk-proj-{}",
        "xoxb-12-{}",
        "Bearer {}1",
        "eyJhbGciOiJI.eyJ{}.a",
        "ghp_Ab1{:.9}...xyz",
    ],
)
def test_a_well_known_token_is_hidden_unasked(shape, key):
    assert not shows(key, redact(f"refused '{shape.format(key)}'"))


def test_a_private_key_is_hidden_unasked(key):
    for end in ("\n", "\\n"):
        assert not shows(key, redact(end.join(["-----BEGIN RSA PRIVATE KEY-----", key, key, "-----END"])))


def test_settings_stay_readable(key, script, monkeypatch):
    Path(".env").write_text("\n".join([*SETTINGS, "SECRET_KEY=development-only"]))
    for entry in SETTINGS:
        monkeypatch.setenv(*entry.split("=", 1))
    load_case(script("pass"), (), {"env": SETTINGS})
    text = " ".join(
        [*SETTINGS, os.environ["PATH"], "development hf_GPT2LMHeadModel_from_pretrained sk-learn..."]
    )
    assert redact(text) == text.replace("postgres:postgres@", "")
    assert redact("development-only") == "***"


@pytest.mark.parametrize("seed", range(20))
def test_no_part_or_spelling_of_a_secret_is_left(seed, key, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setenv("API_TOKEN", key)
    monkeypatch.setenv("DB_PASSWORD", odd := "".join(chance.choices('aB3/+\\"é &%', k=chance.randint(6, 20))))
    start, end = chance.randint(3, 15), chance.randint(3, 15)
    assert redact(f"assert '{key[:start]}...{key[-end:]}' == 'a'") == "assert '***...***' == 'a'"
    assert redact(f"E   - {key[start:-end]}") == "E   - ***"
    for margin in ("\n", "\nE     ", "'\n '", "  │\n│ "):
        assert set(redact(margin.join(textwrap.wrap("." * end + key, start + 5)))) <= set(margin + ".*")
    for spelling in (odd, repr(odd)[1:-1], json.dumps(odd)[1:-1], quote(odd), repr(odd.encode())[2:-1]):
        assert redact(f"<{spelling}>") == "<***>"
    header = base64.b64encode(f"{'u' * start}:{key}".encode()).decode()
    assert not shows(header[2 * start + 4 :], redact(header))


@pytest.mark.parametrize(
    "unit", [" ", "a", ".", "\n", "://", "?a", "sk-", "eyJ-", "Bearer ", "\\nhf_", "\x1b["]
)
def test_repetitive_text_is_redacted_in_one_pass(unit, key, monkeypatch):
    monkeypatch.setenv("API_TOKEN", key)
    assert redact(f"{unit * 50_000} {key}").endswith(" ***")


def test_nothing_that_a_run_brings_back_holds_a_secret(key, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", key)
    error = Raised(("KeyError",), key)
    xml = f'<testsuite><testcase name="t"><failure message="{key}">{key}</failure></testcase></testsuite>'
    kept = {
        "junit.xml": xml.encode(),
        "a.json": json.dumps({key: [key, 1.5]}).encode(),
        "cut.json": key.encode(),
    }
    run = redacted(Run(1, raised=error, innermost=(error,), output=key, printed=key, kept=kept))
    assert not shows(key, repr(run))
    assert json.loads(run.kept["a.json"]) == {"***": ["***", 1.5]}
    assert read_junit(run.kept["junit.xml"], "", ()) == read_junit(xml, "", ())


def test_a_build_writes_to_none_of_the_jobs_files(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ENV", str(tmp_path / "env"))
    variables = Uv(cache, find_indexes(Settings())).environment()
    assert call(["sh", "-c", 'echo A=1 >> "$GITHUB_ENV"'], variables, tmp_path).code == 0
    assert not (tmp_path / "env").exists()


def test_a_secret_in_a_tests_id_is_not_shown(key, monkeypatch):
    monkeypatch.setenv("STRIPE_KEY", key)
    group = Group((f"test_a.py::test[{key}]",), Status.INCONCLUSIVE, Kind.FLAKY)
    suite = Suite(status=group.status, groups=(group,))
    said = to_json(suite) + suite_comment(suite, Details()) + as_result(group).case
    assert "test[***]" in said and not shows(key, said)


def test_a_search_publishes_no_secret_and_leaves_the_jobs_files_alone(
    arguments, key, script, firstbad, world, cache, tmp_path, monkeypatch
):
    (world / ".env").write_text(f"SERVICE={key}")
    monkeypatch.setenv("STRIPE_KEY", other := key.swapcase())
    for name in JOB_FILES:
        monkeypatch.setenv(name, str(tmp_path / name))
    script(f"""import os, pathlib, acme
for name in {JOB_FILES}:
    with open(os.environ[name], "a") as file:
        file.write("once")
    assert pathlib.Path(os.environ[name]).read_text() == "once"
key = pathlib.Path(".env").read_text()[8:]
print(key[5:25])
if acme.VALUE != 1:
    raise ValueError(f"{{key[:12]}}...{{key[-5:]}} is not {{os.environ['STRIPE_KEY']}}")
""")
    done = firstbad(*arguments, "--stop-at=release")
    assert done.json["changes"][0]["release"]["after"] == "1.1"
    assert done.json["error"] == "ValueError: ***...*** is not ***"
    reply = firstbad("report", "--markdown", "--html", "results/page.html")
    said = done.out + done.err + reply.out + text_in(world / "results", cache.root)
    assert "line 9" in text_in(cache.root)  # the stored logs are among what was read
    assert not shows(key, said) and not shows(other, said)
    assert not any((tmp_path / name).exists() for name in JOB_FILES)
