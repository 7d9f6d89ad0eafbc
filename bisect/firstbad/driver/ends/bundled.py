"""What environments used to ship with. Old packages import it without requiring it."""

import re
from dataclasses import replace

from firstbad.driver.findings import Pair
from firstbad.driver.session import Session

_BUNDLED = {"pkg_resources": "setuptools", "setuptools": "setuptools", "distutils": "setuptools"}
_BUNDLED |= {"pip": "pip", "wheel": "wheel"}


def with_bundled(session: Session, ends: Pair) -> Session | None:
    """The session with that package among its requirements, if the bad end fails for want of it.

    A good end that passes without it shows that the user's environments lack it too.
    """
    missing = re.search(r"No module named '?(\w+)", ends.failing.error)
    package = missing and _BUNDLED.get(missing[1])
    if not missing or not package or package in ends.failing.recipe.versions or ends.passing:
        return None
    session.journal.note(
        f"{missing[1]} is imported but not required. Environments used to come with {package}, which has it."
    )
    return replace(session, case=replace(session.case, dependencies=(*session.case.dependencies, package)))
