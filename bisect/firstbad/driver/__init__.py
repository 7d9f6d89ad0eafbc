"""The story: ends -> package -> release -> commit -> confirmation. Start reading at `story.py`."""
