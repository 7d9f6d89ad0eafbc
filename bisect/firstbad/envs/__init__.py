"""Interpreters, resolving, builds and environments: every call to uv."""
