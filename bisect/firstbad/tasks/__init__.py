"""What `sweep`, `check`, `verify` and `shell` do with the driver's parts."""
