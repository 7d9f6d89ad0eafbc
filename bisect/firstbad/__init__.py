"""Find the package, the release and the commit that broke your script."""

__version__ = "0.1.0"
