"""The eventlet worker cannot be loaded (no server is started)."""

from gunicorn.config import Config

config = Config()
config.set("worker_class", "eventlet")
assert config.worker_class.__name__ == "EventletWorker"
