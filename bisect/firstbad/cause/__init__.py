"""Which lines break it: a smallest set of the passing install's parts that cures the failing one. No I/O."""
