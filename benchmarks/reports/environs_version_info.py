"""environs cannot be imported."""

import environs

assert environs.Env().int("UNSET_NUMBER_OF_POTS", 3) == 3
