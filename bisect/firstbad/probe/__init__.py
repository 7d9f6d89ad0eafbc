"""Running a script in an environment, and judging what happened."""
