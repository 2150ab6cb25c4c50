"""Every operation through Python, the command line and HTTP, on a small and a large collection."""

import itertools
import statistics
import tempfile
from pathlib import Path

from common import ILK, header, process, read, row, run_parts, timed, write
from load import serving
from scale import QUERIES, real_texts

import ilk


def measure(store, name, texts, labels, scratch):
    """Each call gets texts that no earlier call had."""
    collection, turns = ilk.Store(store)[name], itertools.count()
    label, path = labels[0], f"/v1/collections/{name}"

    def fresh(count=1):
        return [f"{texts[turn % len(texts)]} {turn}" for turn in itertools.islice(turns, count)]

    def file(count):
        return write(scratch / "in.csv", fresh(count), label=(labels * count)[:count])

    def ids():
        return [collection.add(fresh(), [label], refit=False).added[0].id]

    def line(title, given, python=None, cli=None, http=None, times=5):
        def cell(run, times=times):
            seconds = statistics.median(run(given()) for _ in range(times))
            return f"{1e3 * seconds:,.1f}" if seconds < 0.1 else f"{1e3 * seconds:,.0f}"

        def request(value):
            verb, route, body = http(value)
            return timed(lambda: server.http.request(verb, route, json=body).raise_for_status())

        row(
            title,
            cell(lambda value: timed(python, value)) if python else "",
            cell(lambda value: process(store, *cli(value))[0], 1) if cli else "",
            cell(request) if http else "",
        )

    def post(route, field="texts", **more):
        return lambda value: ("POST", f"{path}/{route}", {field: value, **more})

    def asking(title, count, call, *flags, **options):
        def cli(given):
            source = given if count == 1 else ("-i", write(scratch / "in.csv", given), "-o", out)
            return call, name, *source, *flags

        def python(given):
            return getattr(collection, call)(given, **options)

        line(
            title, lambda: fresh(count), python, cli, post(call, **options), 21 if count == 1 else 1
        )

    def alone(title, *arguments):
        line(title, tuple, cli=lambda _: arguments)

    out, now = scratch / "out.csv", {"refit": False}
    header(f"{len(collection):,} examples, ms", "Python", "Command line", "HTTP")
    with serving(*ILK, "serve", "--store", store) as server:
        asking("classify 1 text", 1, "classify")
        asking("classify 1,000", 1_000, "classify")
        asking("classify 1,000, `fast`", 1_000, "classify", "--method", "fast", method="fast")
        asking("classify 1, explained", 1, "classify", "--explain", explain=True)
        asking("classify 1, `knn`", 1, "classify", "--method", "knn", method="knn")
        asking("search", 1, "search")
        asking("search one label", 1, "search", "--where", f"label={label}", where={"label": label})
        for title, call, route in (("info", "info", ""), ("log", "log", "/log")):
            line(
                title,
                tuple,
                lambda _, call=call: getattr(collection, call)(),
                lambda _, call=call: (call, name),
                lambda _, route=route: ("GET", path + route, None),
            )
        line("list", tuple, None, lambda _: ("list",), lambda _: ("GET", "/v1/collections", None))
        line(
            "browse",
            tuple,
            lambda _: collection.browse(),
            None,
            lambda _: ("GET", f"{path}/examples", None),
        )
        line(
            "browse by a word",
            tuple,
            lambda _: collection.browse(containing="card"),
            None,
            lambda _: ("GET", f"{path}/examples?containing=card", None),
        )
        line(
            "add 1",
            fresh,
            lambda new: collection.add(new, [label], **now),
            lambda new: ("add", name, "--example", *new, label, "--no-refit"),
            lambda new: (
                "POST",
                f"{path}/examples",
                {"examples": [{"text": new[0], "label": label}]},
            ),
        )
        line(
            "relabel 1",
            ids,
            lambda one: collection.relabel(one, to="other", **now),
            lambda one: ("relabel", name, "--id", *one, "other", "--no-refit"),
            post("relabel", "ids", to="other"),
        )
        line(
            "remove 1",
            ids,
            lambda one: collection.remove(one, **now),
            lambda one: ("remove", name, *one, "--no-refit"),
            post("remove", "ids"),
        )
        line(
            "undo",
            ids,
            lambda _: collection.undo(**now),
            lambda _: ("undo", name, "--no-refit"),
            lambda _: ("POST", f"{path}/undo", {}),
        )
        line(
            "discover in 1,000",
            lambda: fresh(1_000),
            collection.discover,
            lambda given: ("discover", name, write(scratch / "in.csv", given)),
            post("discover"),
            1,
        )
    alone("evaluate 1,000", "evaluate", name, file(1_000))
    alone("export", "export", name, "-o", out)
    alone("sync, with no change", "sync", name, out, "--id", "id", "--no-refit")
    alone("refit", "refit", name)
    alone("audit", "audit", name)
    alone("compare blend, knn and centroid", "compare", name, "--methods", "blend,knn,centroid")
    alone("backup", "backup", scratch / "copy")
    alone("drop", "drop", name, "--yes")


def in_own_store(source, train, test):
    """The examples' vectors are copied from the cache of `source`."""
    from ilk.encoders import load_encoder
    from ilk.storage import embedding_cache, open_storage

    with tempfile.TemporaryDirectory() as scratch:
        store, encoder = Path(scratch, "store"), load_encoder()
        embeddings = embedding_cache.embed(open_storage(source), encoder, train[0], resumable=True)
        (storage := open_storage(store)).create()
        embedding_cache.save(storage, encoder.spec.fingerprint, embeddings)
        ilk.Store(store).build("c", *train)
        measure(store, "c", *test, Path(scratch))


def small(data, store):
    in_own_store(
        store, *(read(data / f"clinc_banking_oos/{each}.csv") for each in ("train", "test"))
    )


def large(data, store):
    texts, labels = real_texts(data)
    in_own_store(store, (texts[-100_000:], labels[-100_000:]), (texts[:QUERIES], labels[:QUERIES]))


if __name__ == "__main__":
    run_parts(__doc__, small, large)
