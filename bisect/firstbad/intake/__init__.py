"""From a pasted bug report to a case. Nothing in a report is ever run.

text -> `reading`, `body` (what it says) -> `fingerprint` (what it ran) -> `picking`, `draft` (what to search)
-> `script`
"""
