"""Keys, other sites, limits and bad input."""

import json
import socket
import sys

import numpy as np
import pytest
from starlette.testclient import TestClient

from ilk.server.app import create_app
from ilk.server.replies import http_error_for
from ilk.server.settings import Settings

CLASSIFY, EXAMPLES = "/v1/collections/support/classify", "/v1/collections/support/examples"
JSON = {"content-type": "application/json"}


def operations(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            yield method, path.format(name="support", id="1")


@pytest.mark.parametrize(
    "key", ["", "Bearer", "Bearer edit-secre", "Basic edit-secret", "Bearer é"]
)
def test_only_probes_and_the_consoles_files_need_no_key(keyed, key):
    headers = {"authorization": key.encode()}
    for method, path in operations(keyed):
        refused = keyed.http.request(method, path, headers=headers).status_code == 401
        assert refused == (path not in ("/healthz", "/readyz")), path
    assert keyed.http.get("/", headers=headers).status_code == 200


def test_the_read_key_cannot_edit(keyed):
    headers, reads = (
        {"authorization": "bearer read-secret"},
        ("classify", "columns", "search", "audit", "discover"),
    )
    for method, path in operations(keyed):
        body = None if method == "get" else {"odd": 1}
        status = keyed.http.request(method, path, headers=headers, json=body).status_code
        if path != "/readyz":  # the second worker may still be loading
            assert status == (200 if method == "get" else 422 if path.endswith(reads) else 403)
    assert not keyed.http.get("/v1/server", headers=headers).json()["may_edit"]
    assert keyed.http.get("/v1/server").json()["may_edit"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:8000", "origin": "http://localhost:8000"}, 200),
        ({"host": "[::1]:8000"}, 200),
        ({"host": "rebound.example", "origin": "http://rebound.example"}, 403),
        ({"host": "127.0.0.1.rebound.example", "sec-fetch-site": "same-origin"}, 403),
        ({"host": "[oops"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"host": "localhost:8000", "origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"content-type": "application/x-www-form-urlencoded"}, 415),
        ({"content-type": "Application/JSON; charset=utf-8"}, 200),
    ],
)
def test_another_sites_page_is_turned_away(server, headers, status):
    response = server.http.post(CLASSIFY, content='{"texts": []}', headers=JSON | headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers


def test_with_a_key_any_host_name_will_do(keyed):
    assert keyed.http.get("/v1/collections", headers={"host": "ilk.example"}).status_code == 200


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "texts: Field required"),
        (b'{"texts": ["a"', "Invalid JSON"),
        (b"\xff\xfe", "Invalid JSON"),
        (b'{"texts": ["\\ud800"]}', "Invalid JSON"),
        pytest.param(b'{"where": ' + b"[" * 100_000, "Invalid JSON", id="deep"),
        (b'{"texts": ["a", null]}', "texts[1]"),
        (b'{"texts": "a"}', "texts"),
        (b'{"texts": ["a"], "threshold": NaN}', "threshold"),
        (b'{"texts": ["a"], "k": 0}', "k"),
        (b'{"texts": ["a"], "encoder": "other"}', "no field 'encoder'"),
        (b'{"texts": ["a"], "method": "../model"}', "method"),
        (b'{"texts": ["a"], "metric": "euclidean"}', "cosine only"),
    ],
)
def test_a_bad_body_gets_one_line(server, body, cause):
    response = server.http.post(CLASSIFY, content=body, headers=JSON)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_every_route_refuses_what_it_does_not_take(server):
    for method, path in operations(server):
        for extra in ({"params": {"odd": 1}}, {"json": {"odd": 1}}):
            response = server.http.request(method, path, **extra)
            assert response.status_code == 422, (method, path, extra)
    assert server.store["support"].revision == 1


@pytest.mark.parametrize(
    ("method", "route", "body", "cause"),
    [
        ("POST", "remove?dry_run=true", '{"ids": [3]}', "no query"),
        ("POST", "search?where=tenant", '{"texts": ["a"]}', "no query"),
        ("GET", "examples?label=refund&label=privacy", "", "'label' is given more than once"),
        ("POST", "remove", '{"dry_run": true, "ids": [3], "dry_run": false}', "more than once"),
        ("POST", "search", '{"texts": [], "where": {"label": 1, "label": 2}}', "more than once"),
    ],
)
def test_a_misplaced_or_repeated_parameter_is_an_error(server, fresh, method, route, body, cause):
    collection = fresh()
    path = f"{server.path(collection.name)}/{route}"
    response = server.http.request(method, path, content=body, headers=JSON)
    assert (response.status_code, collection.revision) == (422, 1)
    assert cause in response.json()["detail"]


def test_an_edit_is_refused_even_if_its_route_does_not_say_that_it_edits(full_store, monkeypatch):
    monkeypatch.setattr("ilk.server.routes.edits.EDITS", "another tag")
    client = TestClient(create_app(Settings(full_store.path, read_only=True)), "http://localhost")
    assert client.delete(f"{EXAMPLES}/3").status_code == 403
    assert full_store["support"].revision == 1


def test_the_limit_on_work_counts_tokens_and_not_characters(server):
    prose = server.http.post(CLASSIFY, json={"texts": ["where is my parcel " * 50] * 300})
    marks = server.http.post(CLASSIFY, json={"texts": ["!?" * 475] * 300})
    assert (prose.status_code, marks.status_code) == (200, 413)
    assert "--max-tokens" in marks.json()["detail"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
def test_a_reply_past_its_limit_is_refused_but_an_edits_is_cut(server, fresh):
    texts = [letter * 1_000_000 for letter in "abcdefghijklmnopq"]
    name = fresh(texts, ["long"] * len(texts), vectors=np.eye(len(texts))).name
    body = {"texts": ["q"] * 5, "vectors": [[1] * len(texts)] * 5, "k": 10}
    refused = server.http.post(server.path(name, "search"), json=body)
    assert refused.status_code == 413
    assert "--max-reply" in refused.json()["detail"]
    done = server.post(name, "relabel", labels=["long"], to="longer")
    assert 0 < len(done["difference"]) < done["replaced"] == len(texts)


@pytest.mark.parametrize(
    ("path", "body", "remedy"),
    [
        (CLASSIFY, {"texts": ["a"] * 11}, "--max-texts"),
        (CLASSIFY, {"texts": ["a"], "explain": True, "k": 201}, "--max-texts"),
        (CLASSIFY, {"texts": ["a" * 201]}, "--max-characters"),
        (EXAMPLES, {"examples": [{"text": "a" * 201}]}, "--max-characters"),
        (CLASSIFY, {"texts": ["a" * 5000]}, "--max-body"),
    ],
)
@pytest.mark.parametrize("chunked", [False, True])
def test_past_a_limit_the_status_is_413(keyed, path, body, remedy, chunked):
    content = json.dumps(body).encode()
    response = keyed.http.post(path, content=iter([content]) if chunked else content, headers=JSON)
    assert response.status_code == 413
    assert remedy in response.json()["detail"]


@pytest.mark.parametrize("path", ["/console/..%2Fapp.py", "/console/app.py", "/docs", "/%ff"])
def test_no_path_reaches_a_file(server, path):
    response = server.http.get(path)
    assert (response.status_code, list(response.json())) == (404, ["detail"])


@pytest.mark.filterwarnings("ignore::ilk.IlkWarning")
def test_texts_stay_out_of_the_log(server, fresh, caplog):
    name, text = fresh().name, "my private words"
    done = server.post(name, "examples", examples=[{"text": text, "label": n} for n in "ab"])
    assert text in done["warnings"][0]
    server.http.get(server.path(name, "examples"), params={"containing": text})
    server.http.post(server.path(name, "remove"), json={"texts": [f"{text}?"]})
    assert "private" not in server.log.read_text()

    refusal = http_error_for(KeyError(text), server.store.path)
    assert (refusal.status, "KeyError" in caplog.text) == (500, True)
    assert text not in caplog.text + refusal.detail


def test_it_does_not_start_unsafely(run, monkeypatch):
    for variable in ("ILK_API_KEY", "ILK_READ_KEY"):
        monkeypatch.setenv(variable, " ")
    assert "ILK_API_KEY" in run("serve", "--host", "0.0.0.0").error
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in run("serve", "--port", taken.getsockname()[1]).error
    for variable in ("ILK_API_KEY", "ILK_READ_KEY"):
        monkeypatch.setenv(variable, "same")
    assert "equals" in run("serve").error


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.delattr("ilk.server.run", raising=False)
    monkeypatch.setitem(sys.modules, "ilk.server.run", None)
    assert "'serve' extra" in run("serve").error
