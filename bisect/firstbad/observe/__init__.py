"""From a candidate to an observation: the session, the shortcuts, stored runs, and judging."""
