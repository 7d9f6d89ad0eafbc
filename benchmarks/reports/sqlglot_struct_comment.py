"""A Databricks struct with a commented field and a field with a colon cannot be parsed."""

import sqlglot

column = "pots ARRAY<STRUCT<size INT COMMENT 'litres', tags: MAP<STRING, STRING>>> COMMENT 'all pots'"
sqlglot.parse_one(f"CREATE TABLE kitchen ({column}) USING DELTA", read="databricks")
