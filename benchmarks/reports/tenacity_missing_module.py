"""tenacity cannot be imported, as its wheel lacks a subpackage."""

import tenacity

assert tenacity.retry(lambda: 1)() == 1
