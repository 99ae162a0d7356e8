"""Serves Skyvern's API on a loopback port, and keeps it from reaching any other host. Runs in Skyvern's environment."""

import socket
import sys

import email_validator
import uvicorn

LOOPBACK = {"127.0.0.1", "::1", "localhost", "", None}


def stay_on_loopback(event, arguments):
    if event in {"socket.connect", "socket.sendto"} and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in {"socket.getaddrinfo", "socket.gethostbyname"}:
        host = arguments[0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in LOOPBACK:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")


sys.addaudithook(stay_on_loopback)
email_validator.CHECK_DELIVERABILITY = False  # Or else it asks DNS about each recipient's domain.
uvicorn.run(
    "skyvern.forge.api_app:create_api_app", factory=True, host="127.0.0.1", port=int(sys.argv[1]), loop="asyncio"
)
