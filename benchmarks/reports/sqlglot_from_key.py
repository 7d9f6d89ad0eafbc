"""A parsed SELECT no longer has the key "from"."""

import sqlglot

select = sqlglot.parse_one("SELECT size FROM pots")
assert select.args["from"].sql() == "FROM pots"
