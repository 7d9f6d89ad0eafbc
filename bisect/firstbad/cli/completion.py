"""`firstbad completion`."""

from argparse import Namespace
from pathlib import Path

import shtab

from firstbad.cli.arguments import build_parser


def main(arguments: Namespace) -> int:
    parser = build_parser()
    commands = next(action.choices for action in parser._actions if isinstance(action.choices, dict))
    for command in commands.values():
        for action in command._actions:
            if action.type is Path or action.dest in (
                "option:good",
                "option:bad",
                "option:repo",
                "option:patch",
            ):
                action.complete = shtab.FILE
    print(shtab.complete(parser, arguments.shell))
    return 0
