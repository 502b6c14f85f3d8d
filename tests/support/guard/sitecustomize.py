"""Keeps a Python process to loopback. On PYTHONPATH, it guards the tests' subprocesses too."""

import ipaddress
import os
import sys

_LOOKUPS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}
_SENDS = {"socket.connect", "socket.sendto"}


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


def refuse_other_hosts(event, arguments):
    if event in _LOOKUPS:
        host = arguments[0]
    elif event in _SENDS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not is_loopback(host):
        # A library may swallow the error, so the suite reads this file too.
        if log := os.environ.get("STEELYARD_TEST_REFUSALS"):
            with open(log, "a") as file:
                print(event, host, file=file)
        raise PermissionError(f"Tests talk to loopback only, not to {host}.")


sys.addaudithook(refuse_other_hosts)
