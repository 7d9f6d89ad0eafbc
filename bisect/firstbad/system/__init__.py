"""Processes that never outlive firstbad, and secrets that never show."""
