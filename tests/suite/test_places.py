"""Where a traceback ends in the project's own files."""

import pytest

from firstbad.suite.places import Place, innermost_place

PATHS = frozenset({"tests/test_a.py", "src/acme/__init__.py", "src/acme/core.py", "src/acme/six.py"})
TEST = "tests/test_a.py:3: in test\n    acme.go()\n"


@pytest.mark.parametrize(
    ("frames", "place"),
    [
        ("../env/site-packages/acme/core.py:7: in go\n    x = 1 / 0\n", ("src/acme/core.py", 7, "x = 1 / 0")),
        ("/cache/tree/src/acme/core.py:7: in go\n    x()\n    ^^^\n", ("src/acme/core.py", 7, "x()")),
        ('  File "/e/site-packages/acme/core.py", line 8, in go\n    x()\n', ("src/acme/core.py", 8, "x()")),
        ("../env/site-packages/six.py:9: in go\n    raise\n", ("tests/test_a.py", 3, "acme.go()")),
        ("/usr/lib/python3.9/tests/test_a.py:9: in go\n    raise\n", ("tests/test_a.py", 3, "acme.go()")),
    ],
)
def test_the_innermost_frame_of_the_project(frames, place):
    assert innermost_place(f"{TEST}{frames}E   KeyError", PATHS) == Place(*place)


def test_a_traceback_outside_the_project_has_no_place():
    assert innermost_place("/e/site-packages/other/core.py:1: in f\n    x\nE   KeyError", PATHS) is None
