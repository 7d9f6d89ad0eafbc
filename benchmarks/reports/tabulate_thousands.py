"""A column of numbers with thousands separators raises ValueError."""

from tabulate import tabulate

table = tabulate([["north", "1,204,000"], ["south", "87,500"]])
assert "1,204,000" in table, table
