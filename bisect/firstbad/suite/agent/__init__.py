"""What runs inside a suite's environments, on Python 3.7 and later, with any pytest or none.

A run gets a copy of this package, so its modules import only each other.
"""
