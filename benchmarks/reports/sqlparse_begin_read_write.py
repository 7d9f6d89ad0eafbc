"""The statements after BEGIN READ WRITE are not split."""

import sqlparse

statements = sqlparse.split("BEGIN READ WRITE;\nDELETE FROM pots;\nDELETE FROM pans;\nEND TRANSACTION;")
assert len(statements) == 4, statements
