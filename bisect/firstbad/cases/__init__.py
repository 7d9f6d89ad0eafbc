"""What a user asks: a script, a notebook or a command, and its settings."""
