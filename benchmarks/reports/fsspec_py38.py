"""fsspec cannot be imported on Python 3.8."""

import fsspec

fsspec.filesystem("memory")
