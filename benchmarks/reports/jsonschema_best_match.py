"""The error for a missing key under anyOf no longer names the key."""

import jsonschema

schema = {"properties": {"pot": {"anyOf": [{"required": ["size"]}, {"required": ["litres"]}]}}}
try:
    jsonschema.validate({"pot": {"colour": "red"}}, schema)
except jsonschema.ValidationError as error:
    message = error.message
assert "is a required property" in message, message
