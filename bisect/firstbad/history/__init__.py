"""Where candidates come from: an index, a git repository, dates and files of pinned packages."""
