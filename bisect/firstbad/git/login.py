"""Giving git the login in a repository's address, without putting it on a disk or in any arguments."""

import os
from urllib.parse import unquote

from firstbad.system.redact import remember_url, without_login

# printf is built into the shell, so no process has the password as an argument.
_HELPER = '!f() { test "$1" != get || printf "password=%s\\n" "$FIRSTBAD_GIT_PASSWORD"; }; f'


def split_login(repo: str) -> tuple[str, dict[str, str]]:
    """The address to tell git, and the variables with which it then logs in there, for submodules too."""
    remember_url(repo)
    address = without_login(repo) if repo.startswith("http") else repo  # ssh needs its user
    if address == repo:
        return address, {}
    user, _, password = repo.split("/")[2].rpartition("@")[0].partition(":")
    server = "credential." + "/".join(address.split("/")[:3])
    settings = [(f"{server}.username", unquote(user))]
    settings += [(f"{server}.helper", "")] if password else []  # the user's own helpers would store it
    settings += [(f"{server}.helper", _HELPER)]
    count = os.environ.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings)), "FIRSTBAD_GIT_PASSWORD": unquote(password)}
    for n, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    return address, variables
