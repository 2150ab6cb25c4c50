"""A real scheduler and two worker processes on loopback, whose encoder cache is empty."""

import csv
import json
import os
import signal
import socket
from pathlib import Path

import distributed
import psutil
import pytest

import ilk
from ilk.pipelines.dask import cluster as clusters
from ilk.pipelines.dask import jobs


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    env = {"ILK_CACHE": str(tmp_path_factory.mktemp("cache")), "HF_HUB_OFFLINE": "1"}
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, env=env, **options) as started:
        yield started


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(jobs, "TEXTS_PER_PART", 10)


def write(name, texts, **columns):
    with Path(name).open("w", newline="") as file:
        rows = ([text, *columns.values()] for text in texts)
        csv.writer(file).writerows([["text", *columns], *rows])


def test_many_files_give_the_rows_of_one_process(cluster, topics, topical, run):
    topics.add(["sing me a lullaby"], ["lullaby"], refit=False)
    write("a.csv", [*topical[1][0][:45], "", "sing a lullaby", "qzx vvk"], source="a")
    write("b.csv", topical[1][0][45:70], team="b")
    asked = ["classify", "topics", "--input", "[ab].csv", "--explain", "--top", 2]
    assert run(*asked, "-o", "one.jsonl").status == 0
    assert run(*asked, "-o", "many.jsonl", "--scheduler", cluster.scheduler_address).err == ""
    one, many = (run_lines(name) for name in ("one.jsonl", "many.jsonl"))
    assert (len(many), many[46]["label"], many[-1]["team"]) == (73, "lullaby", "b")
    assert many == one
    assert not Path("many.jsonl.parts").exists()
    assert not [name for name in cluster.scheduler.worker_plugins if name.startswith("ilk")]


def test_a_pattern_never_matches_the_output(support, run):
    write("a.csv", ["refund"])
    for _ in range(2):
        assert run("classify", "support", "-i", "*.csv", "-o", "out.csv").status == 0
        assert len(Path("out.csv").read_text().splitlines()) == 2


def run_lines(name):
    rounded = {"parse_float": lambda number: pytest.approx(float(number), abs=1e-5)}
    lines = Path(name).read_text().splitlines()
    return [json.loads(line, **rounded if name.startswith("one") else {}) for line in lines]


def test_a_rerun_resumes_unless_the_collection_has_changed(
    cluster, topics, topical, tmp_path, monkeypatch
):
    texts, sent, submit = topical[1][0][:100], [], clusters.Cluster.submit
    monkeypatch.setattr(
        clusters.Cluster, "submit", lambda *all_: sent.append(all_[2]) or submit(*all_)
    )

    def job():
        sent.clear()
        return topics.distribute(texts, cluster.scheduler_address, parts=tmp_path / "parts")

    first = job()
    for _ in range(35):
        next(first)
    first.close()
    assert [p.label for p in job()] == [p.label for p in topics.classify(texts)]
    assert sent == [texts[start : start + 10] for start in range(40, 100, 10)]
    topics.relabel(labels=["music"], to="sound", refit=False)
    assert "sound" in {p.label for p in job()}
    assert len(sent) == 10


def test_a_killed_worker_loses_and_doubles_no_row(cluster, topics, topical):
    texts, answers = topical[1][0], []
    for answer in topics.distribute(texts, cluster.scheduler_address, fast_lane=False):
        answers.append(answer)
        if len(answers) == 25:
            os.kill(next(iter(cluster.workers.values())).pid, signal.SIGKILL)
    expected = topics.classify(texts, fast_lane=False)
    assert [(p.text, p.label) for p in answers] == [(p.text, p.label) for p in expected]


def test_a_build_encodes_on_the_workers(cluster, store, support, sample, encoded, assert_same):
    store = ilk.Store(store.path.with_name("other"))
    built = store.build("support", *sample, scheduler=cluster.scheduler_address)
    assert not set(encoded) & set(sample[0])
    asked = ["I was billed twice", "who won the cup"]
    assert_same(built.classify(asked), support.classify(asked))


def test_mistakes_are_one_line(support, run, monkeypatch):
    monkeypatch.setattr(clusters, "PATIENCE", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        asked = "classify", "support", "hi", "--json", "--scheduler"
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "no Dask scheduler" in run(*asked, address).error
        assert "no example has the label" in run(*asked, address, "--allow", "nope").error


def test_a_local_cluster_keeps_to_its_cores_and_to_free_ports_on_loopback(support, monkeypatch):
    def processes():
        return {psutil.Process(), *psutil.Process().children(recursive=True)}

    def listening():
        sockets = (each for process in processes() for each in process.net_connections())
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    started, start = [], distributed.LocalCluster
    monkeypatch.setattr(clusters, "cores", lambda: 1)
    monkeypatch.setattr(
        distributed, "LocalCluster", lambda **all_: started.append(start(**all_)) or started[0]
    )
    before, answers = listening(), support.distribute(["I want a refund"], "local")
    assert next(answers).label == "refund"
    hosts, ports = zip(*listening() - before, strict=True)
    assert (set(hosts), 8787 in ports, len(started[0].workers)) == ({"127.0.0.1"}, False, 1)
    answers.close()
