"""Programs that run beside the script. They use the standard library alone, on Python 3.7 and later."""
