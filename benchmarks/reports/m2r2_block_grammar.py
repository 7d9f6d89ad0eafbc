"""m2r2 cannot be imported."""

import m2r2

assert "**soup**" in m2r2.convert("__soup__")
