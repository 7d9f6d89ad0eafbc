"""The toc extra, given in a list, raises AttributeError."""

import markdown2

html = markdown2.markdown("# Soup", extras=["toc", "header-ids"])
assert "Soup" in html
