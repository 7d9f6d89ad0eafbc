"""Pure: what the calls into torch and the samples of its modules say about a failure."""
