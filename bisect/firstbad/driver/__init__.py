"""The search: settle the ends, explain the pair, conclude. Start reading at `story.py`."""
