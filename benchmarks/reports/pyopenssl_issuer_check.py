"""pyOpenSSL 18 cannot be imported."""

from OpenSSL import crypto

crypto.X509Store()
