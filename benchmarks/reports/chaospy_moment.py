"""The fourth moment of a standard normal is not 3."""

import chaospy

moment = float(chaospy.Normal(0, 1).mom(4))
assert abs(moment - 3) < 1e-9, moment
