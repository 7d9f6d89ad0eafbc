"""Hashing a short secret with passlib's bcrypt scheme raises ValueError."""

from passlib.hash import bcrypt

digest = bcrypt.using(rounds=4).hash("kettle")
assert bcrypt.verify("kettle", digest)
