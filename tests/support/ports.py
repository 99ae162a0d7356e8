import random
import socket


def free_port():
    """Find a port below the range that the kernel hands out, so that it is still free when a server restarts on it."""
    while True:
        port = random.SystemRandom().randrange(15_000, 30_000)
        with socket.socket() as trial:
            try:
                trial.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
