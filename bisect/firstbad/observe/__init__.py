"""From a candidate to an observation: what is run, how it is judged, and how sure that is."""
