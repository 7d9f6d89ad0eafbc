"""The cache: everything that firstbad keeps between runs."""
