"""The params argument drops the query that the URL already has (no request is sent)."""

import httpx

request = httpx.Request("GET", "http://localhost/?page=2", params={"size": "10"})
assert "page=2" in str(request.url), request.url
