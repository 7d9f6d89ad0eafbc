"""`firstbad cache`."""

from argparse import Namespace

from rich.filesize import decimal

from firstbad.errors import InputError
from firstbad.report.escape import printable_lines
from firstbad.store.budget import DiskBudget, parse_size
from firstbad.store.cache import Cache

_ROWS = {
    "downloads": ("archives", "uv"),
    "environments": ("envs", "scratch", "bytecode"),
    "builds": ("builds", "compiler"),
    "repositories": ("repos",),
    "interpreters": ("pythons",),
    "outcomes and logs": ("records",),
}
_EMPTY_RECORDS = 2**16


def main(arguments: Namespace) -> int:
    size = None if arguments.budget is None else parse_size(arguments.budget, "--budget")
    if arguments.verb == "clear" and size is not None:
        raise InputError("clear takes no --budget.", f"Use firstbad cache prune --budget {arguments.budget}.")
    cache = Cache()
    budget = DiskBudget(cache, 0 if arguments.verb == "clear" else size)
    usage = budget.usage() if arguments.verb == "size" else budget.prune()
    limit = budget.limit(usage.total)
    rows = {name: sum(usage.sizes[kind] for kind in kinds) for name, kinds in _ROWS.items()}
    print(printable_lines(str(cache.root)))
    for name, used in (rows | {"total": usage.total}).items():
        print(f"  {name:<18}{decimal(used):>10}")
    if arguments.verb != "clear":
        short = f" (not {decimal(budget.wanted)}: the disk is short)" if limit < budget.wanted else ""
        print(f"  {'budget':<18}{decimal(limit):>10}{short}")
    if arguments.verb != "size":
        in_use = " The rest is in use." if usage.total > limit + _EMPTY_RECORDS else ""
        print(f"Freed {decimal(usage.freed)}.{in_use}")
    return 0
