"""Where results are stored, and their views: terminal, tables, issue comment and HTML page."""
