"""Requirements, versions of Python, and moments."""
