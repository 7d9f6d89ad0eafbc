"""Cutting a script down while it still fails on the bad side and passes on the good one."""
