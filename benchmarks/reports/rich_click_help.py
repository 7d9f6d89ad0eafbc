"""--help raises TypeError."""

import rich_click


@rich_click.command()
@rich_click.option("--litres", default=1, help="How much to boil.")
def boil(litres):
    pass


boil(["--help"])
