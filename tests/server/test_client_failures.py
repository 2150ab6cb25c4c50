"""The client behind a proxy on loopback, which fails as each test tells it to."""

import socket
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

import ilk

pytestmark = pytest.mark.filterwarnings("ignore::ilk.IlkWarning")

LOSE_REPLY, CLOSE_AFTER = "lose the reply", "close after the reply"


class Proxy(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy = self.server
        proxy.ports.append(self.client_address[1])
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        fault = proxy.faults.pop(0) if proxy.faults else None
        if isinstance(fault, tuple):
            return self.reply(*fault)
        path = self.path.removeprefix("/ilk")
        json = {"content-type": "application/json"}
        answer = proxy.http.request(self.command, path, content=body, headers=json)
        if fault != LOSE_REPLY:
            self.reply(
                answer.status_code, {"content-type": answer.headers["content-type"]}, answer.content
            )
        if fault:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            proxy.closed.set()
        return None

    do_GET = do_POST

    def reply(self, status, headers, content=b"<html>sorry</html>"):
        self.send_response_only(status)
        for name, value in {**headers, "content-length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def proxy(server, fresh):
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        proxy.http, proxy.faults, proxy.ports, proxy.closed = server.http, [], [], threading.Event()
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            with ilk.connect(f"http://127.0.0.1:{proxy.server_port}/ilk/", retries=2) as remote:
                proxy.local = fresh(["bread", "invoice"], ["food", "billing"])
                proxy.remote = remote[proxy.local.name]
                proxy.remote.classify([])
                proxy.ports.clear()
                yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    seconds = []
    clock = SimpleNamespace(sleep=seconds.append, time=time.time)
    monkeypatch.setattr("ilk.client.session.time", clock)
    return seconds


def test_a_connection_is_reused_until_the_server_closes_it(proxy, pauses):
    proxy.faults = [None, CLOSE_AFTER]
    proxy.remote.add(["rolls"], ["food"])
    proxy.remote.classify(["rolls"])
    assert proxy.closed.wait(10)
    assert proxy.remote.add(["cake"], ["food"]).revision == 3
    assert (proxy.ports[0] == proxy.ports[1] != proxy.ports[2], pauses) == (True, [])


def test_a_refused_edit_is_sent_again_after_the_pause_that_is_asked_for(proxy, pauses):
    date = formatdate(time.time() + 60, usegmt=True)
    proxy.faults = [(429, {"retry-after": 3}), (429, {"retry-after": date})]
    assert proxy.remote.add(["rolls"], ["food"]).revision == proxy.local.revision == 2
    assert pauses == [3, pytest.approx(55, abs=5)]


@pytest.mark.parametrize("fault", [LOSE_REPLY, (502, {}), (503, {"retry-after": 1})])
def test_a_query_and_a_dry_run_are_sent_again_but_an_edit_is_not(proxy, pauses, fault):
    proxy.faults = [fault, None, fault, None, fault]
    assert proxy.remote.classify(["bread"])[0].label == "food"
    assert proxy.remote.add(["rolls"], ["food"], dry_run=True).counts == (1, 0, 0)
    with pytest.raises(ilk.ServiceError, match="may have been made"):
        proxy.remote.add(["rolls"], ["food"])
    assert (len(proxy.ports), len(proxy.local)) == (5, 2 + (fault == LOSE_REPLY))


@pytest.mark.parametrize(
    ("fault", "error", "requests"),
    [
        ((429, {}), ilk.ServiceError, 3),
        ((429, {"retry-after": 3_600}), ilk.ServiceError, 1),
        ((503, {"ilk-error": "EncoderError"}), ilk.EncoderError, 3),
        ((500, {}), ilk.ServiceError, 1),
        ((404, {}), ilk.ServiceError, 1),
        ((200, {}), ilk.ServiceError, 1),
    ],
)
def test_trying_again_has_an_end(proxy, pauses, fault, error, requests):
    proxy.faults = [fault] * 4
    with pytest.raises(error, match=f"status {fault[0]}"):
        proxy.remote.classify(["bread"])
    assert (len(proxy.ports), len(pauses)) == (requests, requests - 1)


def test_an_edit_that_fails_between_its_parts_says_what_is_stored(proxy):
    proxy.remote._endpoint.session.limits["texts"] = 2
    proxy.faults = [None, None, None, (403, {})]
    with pytest.raises(ilk.ServiceError, match="first 2 of 3 rows are stored, up to revision 2"):
        proxy.remote.add(["a", "b", "c"], ["food"] * 3)
    assert len(proxy.local) == 4


def test_a_server_that_is_away_or_silent(pauses):
    with socket.socket() as mine:
        mine.bind(("127.0.0.1", 0))
        remote = ilk.connect(f"http://127.0.0.1:{mine.getsockname()[1]}", timeout=0.1, retries=2)
        with pytest.raises(ilk.ServiceError, match=r"no answer .*refused"):
            remote.names()
        mine.listen()
        with pytest.raises(ilk.ServiceError, match="timed out"):
            remote.names()
    assert pauses == [0.05, 0.1]


@pytest.mark.parametrize(
    "url", ["localhost:8000", "http://", "http://localhost:port", "http://me:secret@localhost"]
)
def test_a_bad_address_is_refused_without_its_password(url):
    with pytest.raises(ilk.InputError, match="not a server's address") as raised:
        ilk.connect(url)
    assert "secret" not in str(raised.value)
