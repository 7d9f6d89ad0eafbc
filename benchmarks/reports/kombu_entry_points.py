"""kombu's serializers cannot be imported on Python 3.7."""

from kombu.serialization import dumps

assert dumps([1], serializer="json")[2] == "[1]"
