"""A graph with a name cannot be parsed."""

import pydot

graphs = pydot.graph_from_dot_data("graph Kitchen { pot [label=<Big pot>]; }")
assert graphs is not None
