"""A table that is dumped by itself keeps its parent's name in its headers."""

import tomlkit

document = tomlkit.parse("[shop.fruit]\ncount = 1\n[shop.bread]\ncount = 2\n")
text = tomlkit.dumps(document["shop"])
assert "shop" not in text, text
