"""dictdiffer 0.8.0 cannot be imported beside a new setuptools."""

import dictdiffer

assert list(dictdiffer.diff({"a": 1}, {"a": 1})) == []
