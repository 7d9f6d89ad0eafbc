"""The steps of the level `values`, which looks below the cause."""
