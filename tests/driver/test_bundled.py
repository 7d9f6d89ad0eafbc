"""Old releases that import what environments used to come with."""

import pytest

from kit.fakes import FakeWorld

ASSERTS, PRINTS = "import acme\nassert acme.VALUE == 1, 'wrong'", "import acme\nprint(acme.VALUE)"


@pytest.mark.parametrize(
    ("needy", "script", "options"),
    [
        ("1.0 2.0", ASSERTS, {"good": "1.0", "bad": "4.0"}),
        ("1.0 2.0", PRINTS, {"good": "1.0", "bad": "4.0", "compare": True}),
        ("1.0 2.0", ASSERTS, {"package": "acme"}),
        ("1.0 2.0 3.0 4.0", ASSERTS, {"package": "acme", "match": "wrong"}),
        ("2.0 3.0 4.0", ASSERTS, {"good": "1.0", "bad": "4.0"}),
    ],
    ids=[
        "the good end",
        "the one to compare with",
        "no good end",
        "all, with a match",
        "the bad end, where it hides the failure",
    ],
)
def test_whichever_candidate_needs_setuptools_the_search_gets_it(nowhere, needy, script, options):
    world = FakeWorld()
    for version, value in (("1.0", 1), ("2.0", 1), ("3.0", 2), ("4.0", 2)):
        world.release("setuptools", version, "")
        world.release("acme", version, "import setuptools\n" * (version in needy) + f"VALUE = {value}\n")
    result = world.search(script, **options, **{"with": ["acme"]})
    (change,) = result.changes
    assert (result.status, change.direction, change.release.after) == ("found", "broke", "3.0")
    assert "used to come with setuptools" in " ".join(result.notes)
