"""Servers to measure, and load to put on them, all on loopback. It needs Linux and wrk."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import httpx

COLLECTION = "/v1/collections/banking77"
JSON = {"Content-Type": "application/json"}
# wrk posts the lines of a file in turn, and prints its statuses and latencies as JSON.
SCRIPT = """
local requests, turn, only = {}, 0
statuses = {}
function setup(thread) only = thread end
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function response(status) statuses[status] = (statuses[status] or 0) + 1 end
function done(summary, latency)
  local errors = summary.errors
  local counts = {'"0": ' .. errors.connect + errors.read + errors.write + errors.timeout}
  for status, count in pairs(only:get("statuses")) do
    table.insert(counts, string.format('"%d": %d', status, count))
  end
  print(string.format('[{%s}, %f, %f, %f]', table.concat(counts, ", "),
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
"""


@dataclass(frozen=True)
class Load:
    statuses: Counter
    """0 stands for no response."""
    seconds: float
    p50_ms: float
    p99_ms: float
    cpu_seconds: float

    @property
    def rate(self):
        return self.statuses[200] / self.seconds

    @property
    def failures(self):
        return self.statuses.total() - self.statuses[200] - self.statuses[429]


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    port: int
    http: httpx.Client

    def post(self, route, collection=COLLECTION, **body):
        return self.http.post(f"{collection}/{route}", json=body).raise_for_status().json()

    def _stats(self):
        pid = self.process.pid
        for each in (pid, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            yield Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()

    def cpu_seconds(self):
        return sum(int(s[11]) + int(s[12]) for s in self._stats()) / os.sysconf("SC_CLK_TCK")

    def megabytes(self):
        return sum(int(s[21]) for s in self._stats()) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def hammer(self, texts, seconds, connections=32, size=1):
        """Each connection sends its next request of `size` texts as soon as it has an answer."""
        return self.repeat(_bodies(texts, size), seconds, connections)

    def repeat(self, bodies, seconds, connections=32, collection=COLLECTION):
        with tempfile.TemporaryDirectory() as scratch:
            script, lines = Path(scratch, "post.lua"), Path(scratch, "bodies.jsonl")
            script.write_text(SCRIPT)
            lines.write_text("\n".join(bodies))
            url = f"http://127.0.0.1:{self.port}{collection}/classify"
            options = ("-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", "-s", script)
            before = self.cpu_seconds()
            printed = subprocess.check_output(["wrk", *options, url, "--", lines])
        statuses, *figures = json.loads(printed.splitlines()[-1])
        statuses = Counter({int(status): count for status, count in statuses.items()})
        return Load(statuses, *figures, self.cpu_seconds() - before)

    def steady(self, texts, rate, until):
        """The milliseconds of single texts sent at `rate`, each counted from when it was due.

        So a stall counts against every request that it holds up, and not against one alone.
        """
        waits, start = [], time.monotonic()
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            for turn, body in enumerate(itertools.cycle(_bodies(texts, 1))):
                if until():
                    break
                time.sleep(max(0, (due := start + turn / rate) - time.monotonic()))
                connection.request("POST", f"{COLLECTION}/classify", body.encode(), JSON)
                response = connection.getresponse()
                if response.read() and response.status != 200:
                    sys.exit(f"a single text got the status {response.status}")
                waits.append(1e3 * (time.monotonic() - due))
        return waits

    def flood(self, texts, seconds, rate, size):
        """Requests arrive at `rate`, answered or not. The latencies are of the accepted ones."""

        async def ask(body, due):
            await asyncio.sleep(due - time.monotonic())
            try:
                reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
                writer.write(raw_request(body))
                status = int((await reader.read())[9:12] or 0)
                writer.close()
            except OSError:
                status = 0
            return status, 1e3 * (time.monotonic() - due)

        async def ask_all():
            times = (start + turn / rate for turn in range(int(rate * seconds)))
            return await asyncio.gather(*map(ask, itertools.cycle(_bodies(texts, size)), times))

        start, before = time.monotonic(), self.cpu_seconds()
        answers = asyncio.run(ask_all())
        waits = sorted(wait for status, wait in answers if status == 200)
        latencies = (waits[int(share * len(waits))] for share in (0.5, 0.99))
        statuses = Counter(status for status, _ in answers)
        return Load(statuses, time.monotonic() - start, *latencies, self.cpu_seconds() - before)


def raw_request(body):
    head = f"POST {COLLECTION}/classify HTTP/1.0\r\nHost: localhost\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    return (head + body).encode()


def _bodies(texts, size):
    starts = range(0, len(texts) - size + 1, size)
    return [json.dumps({"texts": texts[start : start + size]}) for start in starts]


@contextmanager
def serving(*command, **variables):
    """Runs `command --port N` until it is ready, and stops it afterwards."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = os.environ | {"ILK_API_KEY": "", "ILK_READ_KEY": ""} | variables
    process = subprocess.Popen([*map(str, command), "--port", str(port)], env=environment)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http:
            while not _is_ready(http):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} stopped before it was ready")
                time.sleep(0.1)
            yield Server(process, port, http)
    finally:
        process.terminate()
        process.wait()


def _is_ready(http):
    try:
        return http.get("/readyz").status_code == 200
    except httpx.TransportError:
        return False
