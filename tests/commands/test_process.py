"""`ilk` as a process: failing streams, signals, terminals, and arguments on Windows."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import click
import httpx
import pytest

from ilk.cli import main
from ilk.encoders import cache_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full and signals")

ILK = [sys.executable, "-m", "ilk"]
ADD = ["add", "small", "--example", "cancel my plan", "churn", "--no-refit"]


@pytest.fixture
def small(store, run):
    Path("small.csv").write_text("text,label\nwrong invoice,billing\nlate parcel,delivery\n")
    assert run("build", "small", "small.csv").status == 0
    return store["small"]


@pytest.fixture
def run_on(run, monkeypatch):
    """Runs `ilk` with its standard output on a file or a descriptor."""

    def invoke(output, *arguments):
        with open(output, "w") as file, monkeypatch.context() as patch:  # noqa: PTH123
            patch.setattr(sys, "stdout", file)
            return run(*arguments)

    return invoke


@pytest.mark.parametrize(
    "command",
    [
        "remove small 1 --json",
        "relabel small --label billing money",
        "build other small.csv",
        "calibrate small --keep 0.9",
        "refit small",
        "backup copy",
        "drop small --yes",
    ],
)
def test_a_stored_change_succeeds_when_its_result_cannot_be_printed(small, run_on, command):
    ran = run_on("/dev/full", *command.split())
    assert (ran.status, "the change is stored" in ran.err) == (0, True)


def test_a_stored_edit_succeeds_when_the_reader_has_left(small, run_on):
    reading, writing = os.pipe()
    os.close(reading)
    assert (run_on(writing, *ADD).status, len(small)) == (0, 3)


@pytest.mark.parametrize("command", [[*ADD, "--dry-run"], ["log", "small"]])
def test_a_command_that_only_prints_fails_when_it_cannot(small, run_on, command):
    assert "No space left" in run_on("/dev/full", *command).error


@pytest.mark.slow
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full 2>&1", "<&- >&- 2>&-"])
def test_the_process_exits_with_0_after_a_stored_edit(small, redirection):
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *ILK, *ADD])
    assert (done.returncode, len(small)) == (0, 3)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_unfinished_file(small, name):
    number, output = getattr(signal, name), Path("out")
    output.mkdir()
    command = [*ILK, "classify", "small", "-i", "-", "--format", "csv", "-o", output / "a.csv"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"text\n" + b"a private text\n" * 3000)
        process.stdin.flush()
        while not any(output.iterdir()):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(number)
        assert process.wait(60) == 128 + signal.SIGTERM
        assert process.stderr.read().strip() == b"Stopped."
    assert not any(output.iterdir())


@pytest.mark.slow
def test_a_hang_up_stops_the_service_in_good_order(store):
    with subprocess.Popen(
        [*ILK, "serve", "--store", store.path, "--port", "0"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        try:
            httpx.get(
                f"{process.stderr.readline().split()[-1]}/healthz", timeout=60, trust_env=False
            )
        finally:
            process.send_signal(signal.SIGHUP)
        assert (process.wait(60), process.stderr.read()) == (0, "")


@pytest.fixture
def on_terminal(run_on):
    """Runs `ilk` on a pseudo-terminal: how it ended, and what the terminal got."""
    screen, device = os.openpty()

    def invoke(*arguments):
        ran = run_on(os.dup(device), *arguments)
        os.write(device, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += os.read(screen, 4096)
        return ran, shown.decode().removesuffix("END").replace("\r\n", "\n")

    yield invoke
    os.close(screen)
    os.close(device)


@pytest.mark.parametrize("format", ["csv", "tsv", "jsonl", "json"])
def test_a_terminal_gets_no_control_codes(small, run, on_terminal, format):
    text = "é \x1b[2J \x9b2J \r \u202e \x07"
    small.add([text], ["odd"], refit=False)
    command = "export", "small", "-o", "-", "--output-format", format
    ran, shown = on_terminal(*command)
    assert (ran.status, "é \\u001b[2J" in shown) == (0, True)
    assert shown.replace("\n", "").replace("\t", "").isprintable()
    if format == "json":
        assert json.loads(shown)[-1]["text"] == text
    if format == "csv":
        assert text in run(*command).out  # a pipe gets the text as it is


def test_a_terminal_gets_no_binary_file(small, on_terminal):
    ran, shown = on_terminal("export", "small", "--output-format", "xlsx")
    assert ("is a terminal" in ran.error, shown) == (True, "")


def test_on_windows_a_text_stays_as_typed_and_a_file_takes_patterns(small, monkeypatch, capsys):
    def run_on_windows(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
            patch.setattr(sys, "argv", ["ilk", *arguments])
            patch.setenv("ILK_CACHE", str(cache_folder()))
            patch.setenv("HOME", str(Path.cwd()))
            assert main() == 0
        return [json.loads(line)["text"] for line in capsys.readouterr().out.splitlines()]

    texts = ["*", "~", "pay $HOME"]
    assert run_on_windows("classify", "small", *texts, "--json") == texts
    run_on_windows("classify", "small", "-i", "~/sm*.csv", "-o", "~/out.csv")
    assert "late parcel" in Path("out.csv").read_text()
