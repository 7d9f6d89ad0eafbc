"""An escaped character in a heading reaches the table of contents as a placeholder."""

import markdown

converter = markdown.Markdown(extensions=["toc"])
converter.convert(r"# Pots \[and pans]")
name = converter.toc_tokens[0]["name"]
assert name == "Pots [and pans]", repr(name)
