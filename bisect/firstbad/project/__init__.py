"""A maintainer's own project: its working tree as a commit, and what its tests need at any commit."""
