"""pyroute2 cannot be imported on Python 3.8."""

from pyroute2 import IPRoute

assert callable(IPRoute)
