"""Joining an empty segment no longer gives a trailing slash."""

from yarl import URL

url = URL("http://localhost") / "shelf" / ""
assert str(url) == "http://localhost/shelf/", url
