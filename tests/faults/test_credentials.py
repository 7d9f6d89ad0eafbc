"""Private indexes and repositories: every way to log in works, and no secret gets out."""

import base64
import os
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstbad.cases.settings import Settings
from firstbad.envs.uv import Uv
from firstbad.errors import InputError
from firstbad.git.client import open_git
from firstbad.index.catalog import Catalog
from firstbad.index.config import find_indexes, pip_only_index
from firstbad.store.records import Records
from firstbad.system.redact import redact
from kit.server import Reply, Server

PASSWORD = "s3cr@t/w0rd"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
SPELLINGS = [PASSWORD, quote(PASSWORD, safe=""), BASIC]


def with_login(url, login=f"me:{SPELLINGS[1]}"):
    return url.replace("://", f"://{login}@")


def files_with_the_password(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if not path.is_symlink())
    return [f for f in files if f.is_file() and any(s.encode() in f.read_bytes() for s in SPELLINGS)]


@pytest.fixture(autouse=True)
def no_other_logins(tmp_path, world, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("UV_CREDENTIALS_DIR", str(tmp_path / "credentials"))


@pytest.mark.parametrize("way", ["address", "variables", "netrc", "uv auth", "keyring"])
def test_firstbad_logs_in_wherever_uv_does(way, index, uv, cache, tmp_path, monkeypatch):
    index.require_login("me", PASSWORD)
    (tmp_path / "netrc").write_text(f"machine 127.0.0.1 login me password {PASSWORD}" * (way == "netrc"))
    if way == "address":
        monkeypatch.setenv("UV_DEFAULT_INDEX", with_login(index.url))
    elif way == "variables":
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"my-corp={index.url}")
        monkeypatch.setenv("UV_INDEX_MY_CORP_USERNAME", "me")
        monkeypatch.setenv("UV_INDEX_MY_CORP_PASSWORD", PASSWORD)
    elif way == "uv auth":
        uv("auth", "login", index.url, "--username", "me", "--password", PASSWORD)
    elif way == "keyring":
        (tmp_path / "keyring").write_text(f"#!/bin/sh\necho '{PASSWORD}'")
        (tmp_path / "keyring").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("UV_KEYRING_PROVIDER", "subprocess")
        monkeypatch.setenv("UV_DEFAULT_INDEX", with_login(index.url, "me"))
    indexes = find_indexes(Settings())
    with closing(Records(cache)) as records:
        catalog = Catalog(indexes, records)
        url = catalog.require("kitbuild")[0].files[0].url
        with catalog.session(url) as own, catalog.session("http://127.0.0.1:1/file") as foreign:
            assert (own.get(url).status_code, foreign.auth) == (200, None)
    (tmp_path / "in.txt").write_text("kitbuild")
    assert "kitbuild==1.0" in Uv(cache, indexes)("pip", "compile", tmp_path / "in.txt")
    assert files_with_the_password(cache.root) == []


def test_no_secret_reaches_a_result_a_log_or_a_message(arguments, index, script, firstbad, world, cache):
    index.require_login("me", PASSWORD)
    script("import os, acme\nassert acme.VALUE == 1, os.environ['API_TOKEN']")
    private = [f"--index={with_login(index.url)}", f"--env=API_TOKEN={PASSWORD}"]
    leaking = firstbad(*arguments, *private, "--build=env | grep ^UV_INDEX; false")
    assert leaking.json["changes"][0]["release"]["after"] == "1.1"
    assert leaking.json["error"] == "AssertionError: ***"
    page = firstbad("report", "--html", world / "page.html")
    index.require_login("me", "another")
    refused = firstbad(*arguments, *private)
    mistyped = firstbad(*arguments, f"--index={with_login(index.url, f'me:{PASSWORD}'.replace('@', ''))}")
    assert (page.code, refused.code, mistyped.code) == (0, 3, 2)
    said = "".join(done.out + done.err for done in (leaking, page, refused, mistyped))
    assert "401" in said and "w0rd" not in said and BASIC not in said
    assert files_with_the_password(world, cache.root) == []


@pytest.mark.parametrize("way", ["address", "helper"])
def test_a_private_repository_is_cloned_and_updated(way, library, cache, tmp_path, monkeypatch):
    def answer(path, headers):
        if headers["Authorization"] != f"Basic {BASIC}":
            return Reply(401, headers={"WWW-Authenticate": 'Basic realm="git"'})
        file = library.path / ".git" / urlsplit(path).path.removeprefix("/acme.git/")
        return Reply(200, file.read_bytes()) if file.is_file() else Reply(404)

    helper = f'[credential]\nhelper = "!f() {{ echo username=me; echo password={PASSWORD}; }}; f"\n'
    (tmp_path / "gitconfig").write_text(helper * (way == "helper"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    server = Server(0, answer)
    try:
        url = f"http://127.0.0.1:{server.port}/acme.git"
        for _ in range(2):
            newest = library.commit()
            library.git("update-server-info")
            with open_git(with_login(url) if way == "address" else url, Path(), cache, offline=False) as git:
                assert git("rev-parse", "main") == newest
                assert git.maybe("config", "remote.origin.promisor") is None  # or the next fetch never ends
    finally:
        server.stop()
    assert files_with_the_password(cache.root) == []


@given(st.text(), st.text(), st.text())
def test_no_password_in_an_address_survives(before, password, after):
    assert "Zq9" not in redact(
        f"{before} https://me:Zq9{quote(password, safe='')}@host/simple {after}"[len(before) :]
    )


def test_an_index_that_only_pip_knows_is_pointed_out(index, tmp_path, monkeypatch):
    config = tmp_path / "pip.conf"
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "file:///wheels")
    monkeypatch.setenv("PIP_FIND_LINKS", index.url)
    assert pip_only_index() is None
    config.write_text(f"[global]\nindex-url = {with_login(index.url)}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    assert str(config) in pip_only_index() and "w0rd" not in pip_only_index()
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    assert "PIP_INDEX_URL" in pip_only_index()
    monkeypatch.setenv("UV_INDEX", index.url)
    assert pip_only_index() is None


def test_uvs_settings_are_read_or_refused(tmp_path, monkeypatch):
    config = tmp_path / "uv.toml"
    monkeypatch.setenv("UV_CONFIG_FILE", str(config))
    config.write_text('[[index]]\nurl = "http://127.0.0.1/a"\n[[index]]\nurl = "wheels"\nformat = "flat"')
    assert find_indexes(Settings()).extra == ("http://127.0.0.1/a/",)
    for wrong in ("index = 3", "index = ['url']", "pip = 1", "[[index]]\nurl = 1", "="):
        config.write_text(wrong)
        with pytest.raises(InputError, match="uv's settings"):
            find_indexes(Settings())
