"""A string item can no longer be dumped."""

import tomlkit

item = tomlkit.parse('name = "kettle"\n')["name"]
assert tomlkit.dumps(item) == '"kettle"'
