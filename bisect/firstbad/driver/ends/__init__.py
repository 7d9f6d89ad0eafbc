"""From a case to the first pair: what its ends are, and how they run."""
