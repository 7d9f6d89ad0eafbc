"""Package indexes: their addresses, logins, pages and releases."""
