"""jusText cannot be imported."""

import justext

assert justext.get_stoplist("English")
