"""A boundary is not yet an explanation. Each check tests one way in which it may mislead."""
