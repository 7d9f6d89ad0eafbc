"""Text keeps the white space around it."""

import xmltodict

parsed = xmltodict.parse("<pot>\n   soup\n</pot>")
assert parsed["pot"] == "soup", parsed
