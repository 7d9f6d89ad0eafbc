"""Writing exclusions such as `werkzeug<3` into the files that declare a project's requirements.

Each format yields `RequirementList`s that edit a `Document` in memory. `plan.py` chooses among them.
"""

from firstbad.project.editing.documents import Fix
from firstbad.project.editing.plan import plan_fix

__all__ = ["Fix", "plan_fix"]
