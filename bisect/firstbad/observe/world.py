"""All that lies outside the engine. It is passed in, so the whole search also runs on fakes."""

import contextlib
import errno
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from firstbad import events
from firstbad.cases.case import Case
from firstbad.envs.recipe import Commit
from firstbad.envs.wheelcache import is_downloaded
from firstbad.git.addresses import is_remote
from firstbad.git.checkouts import Checkout, checkout_here, checkout_in
from firstbad.git.client import Git, open_git
from firstbad.git.ranges import open_range
from firstbad.git.repository import Repository
from firstbad.index.catalog import Catalog
from firstbad.index.config import Indexes, find_indexes
from firstbad.index.providers import MOST_DOWNLOADED
from firstbad.index.wheels import Wheels
from firstbad.probe.machine import LocalMachine, Machine
from firstbad.probe.workdir import Workdir, snapshot
from firstbad.store.cache import Cache
from firstbad.store.disk import full_disk
from firstbad.store.records import Records
from firstbad.versions.moments import now


class Repositories(Protocol):
    def open(self, repo: str) -> Repository:
        """Open a repository by its path or address. Raises `UnreachableError`."""

    def open_range(self, address: str, old: str, new: str) -> Repository:
        """Open only the history between two commits or releases. Raises `UnreachableError`."""

    def fetch(self, commit: Commit) -> None:
        """Get the files that a partial clone lacks."""

    def checkout(self) -> Checkout | None:
        """Return the checkout that `--repo` names, or else the one that the working folder lies in."""


@dataclass(frozen=True)
class World:
    indexes: Indexes
    catalog: Catalog
    wheels: Wheels
    repositories: Repositories
    machine: Machine
    records: Records
    workdir: Workdir
    downloaded: Callable[[str, str, str], bool]  # whether a release's wheel for a Python is in a cache
    now: Callable[[], str]


@contextlib.contextmanager
def open_world(case: Case, results: Path | None, emit: events.Listener) -> Iterator[World]:
    try:
        with contextlib.ExitStack() as held:
            indexes, cache = find_indexes(case.settings), Cache()
            cache.sweep_scratch()
            records = held.enter_context(contextlib.closing(Records(cache)))
            catalog = Catalog(indexes, records)
            yield World(
                indexes=indexes,
                catalog=catalog,
                wheels=Wheels(catalog, records, offline=indexes.offline, most=MOST_DOWNLOADED),
                repositories=_Clones(case, cache, indexes, held),
                workdir=snapshot(case, {cache.root, *([results.absolute()] if results else [])}),
                machine=held.enter_context(contextlib.closing(_machine(case, cache, emit))),
                records=records,
                downloaded=functools.partial(is_downloaded, cache),
                now=now,
            )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise full_disk(Cache()) from None
        raise


def _machine(case: Case, cache: Cache, emit: events.Listener) -> Machine:
    if case.settings.scheduler is None:
        return LocalMachine(cache)
    from firstbad.cluster import connect

    return connect(case.settings.scheduler, case.settings.resource, lambda text: emit(events.Notice(text)))


@dataclass(frozen=True)
class _Clones:
    case: Case
    cache: Cache
    indexes: Indexes
    held: contextlib.ExitStack

    def open(self, repo: str) -> Repository:
        opened = open_git(repo, self.case.folder_of("repo"), self.cache, offline=self.indexes.offline)
        return Repository(self.held.enter_context(opened), first_parent=self.case.settings.first_parent)

    def open_range(self, address: str, old: str, new: str) -> Repository:
        opened = open_range(address, (old, new), self.cache, offline=self.indexes.offline)
        return Repository(self.held.enter_context(opened))

    def fetch(self, commit: Commit) -> None:
        Git(Path(commit.repository)).fetch_commit(commit.sha)

    def checkout(self) -> Checkout | None:
        if not (repo := self.case.settings.repo):
            return checkout_here()
        folder = self.case.folder_of("repo") / os.path.expanduser(repo)  # noqa: PTH111 - it never raises
        return None if is_remote(repo) else checkout_in(folder)
