"""Sizes as people write them."""

import re


def bytes_in(text: str) -> int | None:
    """Parse a size such as `500MB`, `1.5 TB`, `8GiB` or `0`."""
    found = re.fullmatch(r"(?i)(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?)b?|b)|0", text.strip())
    if not found:
        return None
    power = " kmgt".index((found[2] or " ").lower())
    return int(float(found[1] or 0) * (1024 if found[3] else 1000) ** power)
