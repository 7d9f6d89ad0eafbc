# /// script
# dependencies = ["click"]
#
# [tool.firstbad]
# package = "click"
# good = "7.1.2"
# bad = "8.2.0"
# find = "both"
# issue = "https://github.com/pallets/click/issues/2894"
# ///
"""A flag that declares a type is ignored on the command line."""

import click


@click.command()
@click.option("--loud", is_flag=True, type=str)
def speak(loud):
    assert loud, f"given flag arrived as {loud!r}"


speak.main(["--loud"], standalone_mode=False)
