"""A small world for firstbad to search: an index on loopback, and libraries with real git histories.

    with Index(folder / "index") as index:
        acme = Library(folder / "acme", index=index)
        acme.commit(module="VALUE = 1")
        acme.release("1.0")
        culprit = acme.commit(module="VALUE = 2")
        acme.commits(20)
        acme.release("1.1")

The demo and the benchmarks use it too, so nothing here imports pytest.
"""

from kit.command import Finished, run_firstbad
from kit.index import Index
from kit.library import Library

__all__ = ["Finished", "Index", "Library", "run_firstbad"]
