"""What a command says about its time left. The clock is always a fake one."""

import io
import itertools
import json
import re
import sys
from pathlib import Path

import pytest

from ilk.commands.common import terminal
from ilk.commands.common.time_left import duration
from ilk.io import json_records, source


@pytest.fixture
def play(monkeypatch, capsys):
    """Reports each `(second, stage, done, total)`, and returns the lines of standard error."""

    def invoke(reports, wanted=True):
        with terminal.progress_bar(wanted) as progress:
            for clock[0], *report in reports:
                progress(*report)
        printed = capsys.readouterr()
        assert printed.out == ""
        return printed.err.splitlines()

    clock = [0]
    monkeypatch.setattr(terminal, "monotonic", lambda: clock[0])
    return invoke


def steady(stage, seconds, rate, start=0, known=True):
    total = seconds * rate if known else 0
    return [(start + second, stage, second * rate, total) for second in range(seconds + 1)]


def test_a_long_stage_is_announced_after_a_second(play):
    assert play(steady("Encoding", 240, 200)[:2]) == ["Encoding 48,000 texts: about 4 min"]


def test_a_short_stage_prints_nothing(play):
    assert play(steady("Encoding", 10, 200) + steady("Fitting", 6, 1, start=10)) == []


def test_a_slow_start_within_the_first_second_prints_nothing(play):
    reports = [(0, 0), (0.5, 10), (1, 500), (2, 1000)]
    assert play((second, "Encoding", done, 1000) for second, done in reports) == []


def test_progress_that_is_not_wanted_prints_nothing(play):
    assert play(steady("Encoding", 240, 200), wanted=False) == []


def test_a_log_gets_a_line_every_30_seconds(play):
    assert play(steady("Encoding", 100, 10)) == [
        "Encoding 1,000 texts: about 2 min",
        "Encoding: 31% done, about 70 s left",
        "Encoding: 61% done, about 40 s left",
        "Encoding: 91% done, about 10 s left",
    ]


def test_a_very_long_stage_gets_a_line_every_tenth(play):
    first, *later = play(steady("Tuning", 7200, 5))
    assert first == "Tuning: about 2 h"
    assert [line.split()[1] for line in later] == [f"{share}%" for share in range(10, 100, 10)]


def test_a_stage_that_slows_down_is_announced_then(play):
    reports = [(0, 0), (1, 200), (2, 210), (8, 250)]
    lines = play((second, "Encoding", done, 1000) for second, done in reports)
    assert lines == ["Encoding 1,000 texts: about 25 s"]


def test_an_unknown_total_gives_the_count_and_the_rate(play):
    assert play(steady("Classifying", 45, 2000, known=False)) == [
        "Classifying: 22,000 so far, 2,000 a second",
        "Classifying: 82,000 so far, 2,000 a second",
    ]


def test_an_estimated_total_is_rounded(play):
    reports = [(0, "Classifying", 0, 99_000), (2, "Classifying", 4000, 104_321)]
    assert play(reports) == ["Classifying roughly 100,000 texts: about 50 s"]


def test_a_stage_that_runs_again_is_measured_anew(play):
    assert play(steady("Encoding", 5, 100) + steady("Encoding", 5, 100, start=600)) == []


def test_steps_that_end_together_are_measured_together(play):
    reports = [(0, 0), (20, 1), (20, 2), (40, 4), (40, 3), (60, 5), (60, 6)]
    lines = play((second, "Fitting", done, 6) for second, done in reports)
    assert lines[0] == "Fitting: about 40 s"


def test_encoding_does_not_count_toward_the_rate_of_the_stage_around_it(play):
    reports = [(0, "Comparing", 0, 22), *steady("Encoding", 8, 100), (10, "Comparing", 2, 22)]
    assert play(reports) == ["Comparing: about 20 s"]


def test_a_terminal_gets_one_line_and_a_bar_with_the_time_left(play, monkeypatch):
    class Screen(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    inner = steady("Fitting", 1, 1, start=100)
    play([*steady("Encoding", 240, 200)[:100], *inner, (120, "Encoding", 24_000, 48_000)])
    shown = re.sub(r"\x1b\[[\d;?]*\w", "", screen.getvalue())
    assert shown.count("Encoding 48,000 texts: about 4 min\n") == 1
    assert "% done" not in shown
    assert re.search(r"Encoding .* 24,000 .*2 min left\s*$", shown)


@pytest.mark.parametrize(
    ("seconds", "said"),
    [
        (0.2, "5 s"),
        (23, "25 s"),
        (89, "2 min"),
        (250, "4 min"),
        (3590, "1 h"),
        (7700, "2 h 10 min"),
    ],
)
def test_durations_are_rounded(seconds, said):
    assert duration(seconds) == said


@pytest.fixture
def slow(monkeypatch):
    """A minute passes between any two reports."""
    monkeypatch.setattr(terminal, "monotonic", itertools.count(step=60).__next__)


def test_a_build_logs_plain_lines_and_keeps_its_json(run, support, slow):
    run("export", support.name, "--output", "train.csv")
    ran = run("build", "slow", "train.csv", "--json")
    assert (ran.status, ran.json["name"]) == (0, "slow")
    assert "Fitting: about" in ran.err
    assert ran.err.replace("\n", "").isprintable()


@pytest.mark.parametrize("file", ["new.txt", "new.json"])
def test_classify_reports_each_batch_of_a_file(run, support, slow, monkeypatch, file):
    monkeypatch.setattr(source, "BLOCK_LINES", 50)
    monkeypatch.setattr(json_records, "RECORDS_PER_BATCH", 50)
    monkeypatch.setattr(json_records, "_COLUMN_SEARCH_RECORDS", 50)
    texts = [f"my card {n:03} {'was charged twice ' * 8}" for n in range(500)]
    as_json = json.dumps([{"text": text} for text in texts])
    Path(file).write_text(as_json if file.endswith("json") else "\n".join(texts))
    ran = run("classify", support.name, "--input", file, "--json")
    assert len(ran.lines) == len(texts)
    assert re.fullmatch(
        r"Classifying (roughly )?[45]\d\d texts: about \d+ min", ran.err.split("\n")[0]
    )
