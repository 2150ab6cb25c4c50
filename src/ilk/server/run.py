"""Listening on an address, and running the workers until a signal stops them."""

import functools
import ipaddress
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from ilk.errors import InputError, quote
from ilk.parallel import cores
from ilk.server.app import create_app
from ilk.server.connections import KEEP_ALIVE_SECONDS, Connection
from ilk.server.settings import EDIT_KEY, Settings

SECONDS_TO_FINISH = 30
# A call gives up the interpreter's lock many times, and waits up to this long to get it back.
SWITCH_SECONDS = 0.001


def listen(host: str, port: int, settings: Settings) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"the host {quote(host)} is unknown; give an address of yours") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    if not (settings.has_key or ipaddress.ip_address(address[0]).is_loopback):
        raise InputError(
            f"other machines can reach {host}; set {EDIT_KEY} to a secret, or leave out --host"
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}); "
            "choose another --port or --host"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(host: str, port: int, settings: Settings, announce: Callable[[str], None]) -> None:
    """`announce` gets the console's address, once connections to it are taken."""
    with listen(host, port, settings) as listener:
        config = _configure(settings)
        # uvicorn raises the signal again once it has shut down, which would look like a failure.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        address, port, *_ = listener.getsockname()
        announce(f"http://{f'[{address}]' if ':' in address else address}:{port}")
        if settings.workers == 1:
            uvicorn.Server(config).run([listener])
            return
        with tempfile.TemporaryDirectory(prefix="ilk-metrics-") as metrics:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics
            os.environ["ILK_THREADS"] = str(max(1, cores() // settings.workers))
            Multiprocess(config, [listener]).run()


def _configure(settings: Settings) -> uvicorn.Config:
    """Making the configuration also sets up the process's logging."""
    return uvicorn.Config(
        functools.partial(_start_worker, settings),
        factory=True,
        workers=settings.workers,
        lifespan="on",
        http=Connection,
        ws="none",
        log_level="warning",
        access_log=False,  # a path or a query may hold a text
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=SECONDS_TO_FINISH,
        timeout_worker_healthcheck=SECONDS_TO_FINISH,
    )


def _start_worker(settings: Settings) -> ASGIApp:
    sys.setswitchinterval(SWITCH_SECONDS)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=_stop_after, args=[parent], daemon=True).start()
    return create_app(settings)


def _stop_after(parent: multiprocessing.process.BaseProcess) -> None:
    """Without this, the workers of a killed server would keep its port."""
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
