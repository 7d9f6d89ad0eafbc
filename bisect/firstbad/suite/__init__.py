"""From a red test suite to its causes."""
