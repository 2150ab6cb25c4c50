"""Clients that hold a connection and do not use it."""

import asyncio
import socket
import sys
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from ilk.server import connections

REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")
def test_silent_connections_cannot_use_up_the_servers_files(serve, store):
    import resource

    server = serve(store)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (200, 200))
    with ExitStack() as stack:
        for _ in range(250):
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)))
        assert httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 200
    assert server.log.read_text().count("ulimit -n") == 1


@pytest.mark.parametrize(
    ("sent", "reply_bytes"),
    [([], 1), ([REQUEST[:9]], 1), ([REQUEST, REQUEST[:9]], 1), ([REQUEST], 30_000_000)],
    ids=["nothing", "half a request", "half a second request", "an unread reply"],
)
def test_a_stalled_connection_is_closed_but_not_a_slow_answers(sent, reply_bytes, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_REQUEST_SECONDS", 0.2)
    monkeypatch.setattr(connections, "KEEP_ALIVE_SECONDS", 0.05)

    async def slow_app(scope, receive, send):
        await asyncio.sleep(0.4)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": bytes(reply_bytes)})

    async def main(listener):
        options = {"lifespan": "off", "log_config": None, "timeout_keep_alive": 1_000}
        server = uvicorn.Server(uvicorn.Config(slow_app, http=connections.Connection, **options))
        serving = asyncio.create_task(server.serve([listener]))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        while not server.server_state.connections:
            await asyncio.sleep(0)
        for part in sent:
            writer.write(part)
            assert part != REQUEST or b"200" in await reader.readline()
        while server.server_state.connections:
            await asyncio.sleep(0.01)
        writer.close()
        server.should_exit = True
        await serving

    with socket.create_server(("127.0.0.1", 0)) as listener:
        asyncio.run(asyncio.wait_for(main(listener), 30))
