"""A path that is joined to a URL without one lacks its leading slash."""

from yarl import URL

joined = URL.build(scheme="https", host="localhost", port=443).join(URL("") / "shelf")
assert joined.path == "/shelf", joined.path
