"""No query waits for slow work that is not its own."""

import json
import socket

import httpx
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")


def test_small_requests_pass_large_ones_which_stop_once_abandoned(serve, full_store, eventually):
    server = serve(full_store, "--max-tokens", "9000000")
    texts = [f"{number} {'!?' * 49_000}" for number in range(40)]  # many minutes of work
    body = json.dumps({"texts": texts, "fast_lane": False})
    head = f"POST {server.path('support', 'classify')} HTTP/1.1\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as client:
        client.sendall((head + body).encode())
        for count in (1, 100, 1_000):
            server.post("support", "search", texts=["hi"] * count, where={"label": "refund"})
    assert eventually(
        lambda: server.metric('ilk_request_duration_seconds_count{route="classify",status="499"}')
    )
    in_the_same_lane = ["where is my parcel " * 50] * 1_000
    assert len(server.post("support", "classify", texts=in_the_same_lane)["results"]) == 1_000
