"""A model with a typing.Literal field cannot be defined (Python 3.9, pydantic 1.10.7)."""

import typing

import pydantic

Lamp = pydantic.create_model("Lamp", state=(typing.Literal["on", "off"], ...))
assert Lamp(state="on").state == "on"
