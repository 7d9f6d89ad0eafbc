"""Where uv resolves, firstbad lists the same releases."""

import os
import ssl

import pytest
import trustme

from firstbad.errors import InputError, OutsideError
from firstbad.index.config import Indexes
from firstbad.store.cache import Cache
from scenes import BROKEN, WORKS, publish, releases, search


def versions(found):
    return [release.version for release in found]


@pytest.fixture
def secure(another, tmp_path, monkeypatch):
    """Of PyTorch's shape, with a certificate from an authority that nobody trusts yet."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "download.pytorch.org").configure_cert(tls)
    (tmp_path / "certs").mkdir()
    authority.cert_pem.write_to_path(tmp_path / "certs/company.crt")
    (tmp_path / "certs/README").write_text("No certificate.")
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "stranger.pem"))  # uv does not read it
    index = another(pytorch=True, tls=tls)
    index.publish("dep", "1", {})
    return index


@pytest.fixture
def configure(tmp_path, world, monkeypatch):
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    return (tmp_path / "uv.toml").write_text


@pytest.mark.parametrize(
    "variables",
    [
        {"SSL_CERT_FILE": "{tmp}/certs/company.crt"},
        {"SSL_CERT_DIR": f"{{tmp}}/missing{os.pathsep}{{tmp}}/certs"},
        {"SSL_CERT_DIR": "{tmp}/certs", "SSL_CERT_FILE": "{tmp}/stranger.pem"},
        {"SSL_CERT_DIR": "{tmp}/certs", "SSL_CERT_FILE": "{tmp}/missing.pem"},
        {"UV_INSECURE_HOST": "localhost 127.0.0.1"},
        {"UV_INSECURE_HOST": "https://127.0.0.1:{port}"},
        {"UV_CONFIG_FILE": "{tmp}/uv.toml"},
    ],
    ids=str,
)
def test_every_way_to_trust_an_index(secure, listed, resolved, variables, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text('allow-insecure-host = ["127.0.0.1"]')
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp=tmp_path, port=secure.proxy.rpartition(":")[2]))
    assert versions(listed("dep", index=(secure.url,))) == ["1"]
    assert resolved("dep", index=(secure.url,)) == {"dep": "1"}


def test_an_untrusted_certificate_is_named(secure, listed, resolved, monkeypatch):
    monkeypatch.setenv("UV_INSECURE_HOST", "localhost 127.0.0.1:1 http://127.0.0.1")
    for ask in (listed, resolved):
        with pytest.raises(OutsideError, match="certificate") as raised:
            ask("dep", index=(secure.url,))
        assert "SSL_CERT_FILE" in raised.value.advice and "later" not in raised.value.advice


@pytest.mark.parametrize("strategy", ["unsafe-first-match", "unsafe-best-match"])
def test_an_index_strategy_joins_the_indexes(index, another, listed, resolved, strategy, monkeypatch):
    first = another()
    publish(first, {"2": ""})
    publish(index, {"1": "", "2": "", "3": ""})
    assert versions(listed("acme", index=(first.url,))) == ["2"]
    monkeypatch.setenv("UV_INDEX_STRATEGY", strategy)
    found = listed("acme", index=(first.url,))
    assert versions(found) == ["1", "2", "3"] and found[1].files[0].url.startswith(first.proxy)
    assert resolved("acme==3", index=(first.url,)) == {"acme": "3"}
    first.fail(403)
    assert len(listed("acme", index=(first.url,))) == 3
    assert resolved("kitbuild", index=(first.url,)) == {"kitbuild": "1.0"}
    with pytest.raises(OutsideError, match="403"):
        listed("private", index=(first.url,))


def test_outcomes_stay_apart_by_strategy_and_keep_their_key_without_one():
    assert Indexes().key == "() None None" != Indexes(strategy="unsafe-best-match").key


def test_an_indexes_ignored_error_codes(index, another, listed, resolved, configure):
    first = another()
    first.require_login("me", "s3cr@t-w0rd")
    first.publish("dep", "1", {})
    first.fail(403, "/acme/")
    publish(index, {"1": ""}, requires=["dep"])
    entry = f'[[index]]\nurl = "{first.url.replace("://", "://me:s3cr%40t-w0rd@")}"\n'
    configure(entry)
    with pytest.raises(OutsideError, match="403"):
        listed("acme")
    configure(entry + "ignore-error-codes = [403]")
    assert (versions(listed("acme")), resolved("acme")) == (["1"], {"acme": "1", "dep": "1"})
    assert not any(b"w0rd" in path.read_bytes() for path in Cache().root.rglob("*") if path.is_file())


@pytest.fixture
def backend(secure, index, tmp_path, monkeypatch):
    """A proxy on loopback answers for PyTorch's host. The usual index has other releases, and the dates."""
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "certs"))
    for name in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(name, secure.proxy)
    publish(index, dict.fromkeys(["2.1", "2.2", "2.3", "2.4"], ""), name="torch")
    publish(secure, {"2.1+cpu": WORKS, "2.2+cpu": BROKEN}, name="torch", uploaded="2025-01-29")
    publish(secure, {"2.3+cpu": BROKEN}, name="torch", uploaded=False)
    return secure


@pytest.mark.parametrize("way", ["option", "variable", "file"])
def test_a_torch_backend_lists_what_it_installs(backend, index, listed, way, configure, monkeypatch):
    monkeypatch.setenv("UV_TORCH_BACKEND", "cpu" * (way == "variable"))
    configure('[pip]\ntorch-backend = "cpu"' * (way == "file"))
    options = {"torch_backend": "cpu"} if way == "option" else {}
    found = [(release.version, release.uploaded[:10]) for release in listed("torch", **options)]
    assert found == [("2.1+cpu", "2024-01-01"), ("2.2+cpu", "2024-01-02"), ("2.3+cpu", "2024-01-03")]
    assert listed("dep", **options) == []


def test_a_search_and_a_day_under_a_torch_backend(backend, resolved):
    result = search("import torch\ntorch.total([])", package="torch", torch_backend="cpu", stop_at="release")
    assert releases(result) == [("torch", "broke", "2.1+cpu", "2.2+cpu")]
    assert resolved("torch", day="2024-01-02", torch_backend="cpu") == {"torch": "2.2+cpu"}


@pytest.mark.parametrize("variable", ["UV_TORCH_BACKEND", "UV_INDEX_STRATEGY"])
def test_a_value_that_uv_does_not_know_is_refused(listed, variable, monkeypatch):
    monkeypatch.setenv(variable, "fastest")
    with pytest.raises(InputError, match=f"(?s)fastest.*{variable}"):
        listed("torch")


def test_a_mistyped_insecure_host_is_no_fault_of_a_release(resolved, monkeypatch):
    monkeypatch.setenv("UV_INSECURE_HOST", "127.0.0.1:port")
    with pytest.raises(InputError, match="UV_INSECURE_HOST"):
        resolved("kitbuild")
