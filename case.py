import acme

assert acme.total([1, 2]) == 3
