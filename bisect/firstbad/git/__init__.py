"""Histories: commits, the commit of a release, and guesses about the culprit."""
