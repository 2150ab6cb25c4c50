"""A collection behind the service. Each method checks its input as a local one does, and asks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn, Unpack
from urllib.parse import quote

from ilk import validation
from ilk.classifiers.methods import Method, MethodOptions, check_search
from ilk.client.endpoint import Endpoint, check_keywords, refuse_local_only
from ilk.client.results import feedback_from, from_json, predictions_from
from ilk.client.session import Session
from ilk.client.splitting import count_rows
from ilk.collection import Collection, Column, Texts
from ilk.errors import ServiceError
from ilk.frames import Predictions
from ilk.options import CHECK, EXPLAIN, LEARN, METRIC, PURGE, SAMPLE, K
from ilk.parallel import batches
from ilk.pipelines.describe import Info, Summary
from ilk.pipelines.edit import Edit, EditOptions
from ilk.pipelines.fallback import Fallback, FallbackFunction
from ilk.pipelines.feedback import Feedback
from ilk.pipelines.learn import Learning, sample_traffic
from ilk.pipelines.quality import Quality
from ilk.records import (
    Example,
    Metric,
    Page,
    Prediction,
    Progress,
    Revision,
    SearchResult,
    fields_of,
    no_progress,
)
from ilk.runtime.filters import Filter, Where
from ilk.verdicts import as_verdicts, decided, with_answers

if TYPE_CHECKING:  # their libraries would slow every start
    from ilk.pipelines.audit import Audit, AuditOptions, Decision
    from ilk.pipelines.discover import DiscoverOptions, Discovery

MAX_READINGS = 5  # of a list that takes several requests, while others edit


class RemoteCollection:
    """The methods of `ilk.Collection` that the service offers. Get one from `ilk.connect`.

    It may be shared by threads, used after a fork, and pickled, which includes its key.
    """

    def __init__(self, session: Session, name: str) -> None:
        self._endpoint = Endpoint(session, name)

    def __repr__(self) -> str:
        return f"<ilk.RemoteCollection {self.name!r} at {self._endpoint.session.url!r}>"

    def __len__(self) -> int:
        return self.summary().examples

    if not TYPE_CHECKING:  # or a type checker would take any name

        def __getattr__(self, name: str) -> NoReturn:
            if name.startswith("_") or not hasattr(Collection, name):
                raise AttributeError(f"'RemoteCollection' object has no attribute {name!r}")
            raise AttributeError(
                f"the service does not offer {name}; open the store with ilk.Store on its machine"
            )

    @property
    def name(self) -> str:
        return self._endpoint.name

    @property
    def revision(self) -> int:
        return self.summary().revision

    @property
    def multi_label(self) -> bool:
        return self.summary().multi_label

    def load(self) -> None:
        self._endpoint.get()

    def classify(
        self,
        texts: Texts,
        *,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        vectors: Any = None,
        fallback: FallbackFunction | None = None,
        learn: bool = LEARN.default,
        check: bool = CHECK.default,
        **options: Unpack[MethodOptions],
    ) -> Predictions:
        question = _question(explain, where, allowed, options)
        deferring = Fallback(fallback, learn, check)
        results = self._classify(validation.as_texts(texts), vectors, question)
        deferring.complete(results, self, where, question["allowed"], vectors)
        return Predictions(results, texts)

    def stream(
        self,
        texts: Texts,
        *,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        **options: Unpack[MethodOptions],
    ) -> Iterator[Prediction]:
        question = _question(explain, where, allowed, options)
        parts = batches(validation.iter_texts(texts), self._endpoint.session.limits["texts"])
        return chain.from_iterable(self._classify(part, None, question) for part in parts)

    def stream_batches(
        self,
        batches: Iterable[Texts],
        *,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        **options: Unpack[MethodOptions],
    ) -> Iterator[list[Prediction]]:
        question = _question(explain, where, allowed, options)
        return (list(self._classify(validation.as_texts(each), None, question)) for each in batches)

    def search(
        self,
        texts: Texts,
        k: int = K.default,
        *,
        metric: Metric = METRIC.default,
        where: Where | None = None,
        vectors: Any = None,
    ) -> list[SearchResult]:
        check_search(k, metric)
        rows = _with_vectors(vectors, texts=validation.as_texts(texts))
        replies = self._endpoint.query("/search", rows, k=k, metric=metric, where=_where(where))
        return [from_json(SearchResult, each) for reply in replies for each in reply["results"]]

    def add(
        self,
        texts: Iterable[str | Example],
        labels: Column | None = None,
        *,
        ids: Column | None = None,
        metadata: Column | None = None,
        vectors: Any = None,
        **options: Unpack[EditOptions],
    ) -> Edit:
        rows = _example_rows(validation.as_examples(texts, labels, ids, metadata), vectors)
        return self._endpoint.edit("/examples", rows, options)

    def correct(
        self,
        texts: Texts,
        labels: Column,
        *,
        where: Where | None = None,
        ids: Column | None = None,
        metadata: Column | None = None,
        vectors: Any = None,
        **options: Unpack[EditOptions],
    ) -> Edit:
        rows = _example_rows(validation.as_corrections(texts, labels, ids, metadata), vectors)
        return self._endpoint.edit("/correct", rows, options, where=_where(where))

    def feedback(
        self,
        texts: Iterable[str | Prediction],
        labels: Column,
        *,
        answers: Column | None = None,
        checked: bool | Column | None = None,
        where: Where | None = None,
        vectors: Any = None,
        **options: Unpack[EditOptions],
    ) -> Feedback:
        plain, answers = with_answers(
            texts, answers, lambda plain: self.classify(plain, where=where, vectors=vectors)
        )
        verdicts = decided(as_verdicts(plain, labels, answers, checked))
        if vectors is not None:
            vectors = validation.as_vectors(vectors, len(plain))[list(verdicts)]
        decisions = [
            {"text": v.text, "label": v.labels, "answer": v.answer, "checked": v.checked}
            for v in verdicts.values()
        ]
        rows = _with_vectors(vectors, decisions=decisions)
        return feedback_from(
            self._endpoint.edit_replies("/feedback", rows, options, where=_where(where))
        )

    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        label: Any = None,
        vector: Any = None,
        **options: Unpack[EditOptions],
    ) -> Edit:
        body: dict[str, Any] = {
            "text": None if text is None else validation.text_at(text, "text"),
            "label": None if label is None else validation.as_new_labels(label),
            "vector": None if vector is None else validation.as_vectors([vector], 1)[0],
        }
        return self._endpoint.edit(_example_route(id, "the id"), {}, options, "PATCH", **body)

    def remove(
        self,
        ids: Column = (),
        *,
        texts: Texts = (),
        labels: Column = (),
        where: Where | None = None,
        purge: bool = PURGE.default,
        **options: Unpack[EditOptions],
    ) -> Edit:
        refuse_local_only(purge=purge or None)
        rows, body = _selection(ids, texts, labels, where)
        return self._endpoint.edit("/remove", rows, options, **body)

    def relabel(
        self,
        ids: Column = (),
        *,
        to: Any,
        texts: Texts = (),
        labels: Column = (),
        where: Where | None = None,
        **options: Unpack[EditOptions],
    ) -> Edit:
        (rows, body), new = _selection(ids, texts, labels, where), validation.as_new_labels(to)
        return self._endpoint.edit("/relabel", rows, options, to=new, **body)

    def undo(self, **options: Unpack[EditOptions]) -> Edit:
        revision = options.pop("only_at", None)
        return self._endpoint.edit("/undo", {}, options, revision=revision)

    def close_labels(self) -> None:
        self._endpoint.post("/labels", closed=True)

    def open_labels(self) -> None:
        self._endpoint.post("/labels", closed=False)

    def audit(self, **options: "Unpack[AuditOptions]") -> "Audit":
        from ilk.pipelines.audit import Audit, AuditOptions

        check_keywords(options, AuditOptions)
        top = options.get("top")
        listed = "auto" if top is None else validation.as_count(top, "top")
        return from_json(Audit, self._endpoint.post("/audit", top=listed))

    def review(self, decisions: "Iterable[Decision]", **options: Unpack[EditOptions]) -> Edit:
        from ilk.pipelines.audit import as_decisions

        rows = {"decisions": list(map(fields_of, as_decisions(decisions)))}
        return self._endpoint.edit("/review", rows, options)

    def discover(
        self, texts: Texts, *, vectors: Any = None, **options: "Unpack[DiscoverOptions]"
    ) -> "Discovery":
        from ilk.pipelines.discover import DiscoverOptions, Discovery, sample_of

        check_keywords(options, DiscoverOptions)
        rows = _with_vectors(vectors, texts=validation.as_texts(texts))
        size = validation.as_count(options.get("sample", SAMPLE.default), "sample")
        chosen, total = sample_of(rows["texts"], size)
        if len(rows["texts"]) > size:  # a clustering cannot be split, so only the sample is sent
            place = {text: row for row, text in reversed(list(enumerate(rows["texts"])))}
            rows = {name: [values[place[t]] for t in chosen] for name, values in rows.items()}
        reply = self._endpoint.post("/discover", count=options.get("count"), **rows)
        return replace(from_json(Discovery, reply), texts=total)

    def learn(
        self, texts: Texts, *, vectors: Any = None, progress: Progress = no_progress
    ) -> Learning:
        if vectors is not None:
            rows = _with_vectors(vectors, texts=validation.as_texts(texts))
            return from_json(Learning, self._endpoint.change("/learn", **rows))
        chosen, total = sample_traffic(validation.iter_texts(texts))  # only that would be stored
        reply = self._endpoint.change("/learn", texts=chosen)
        return replace(from_json(Learning, reply), read=total)

    def forget(self, *, progress: Progress = no_progress) -> Learning:
        return from_json(Learning, self._endpoint.change("/forget"))

    def log(self) -> list[Revision]:
        pages = self._endpoint.pages("/log", "revisions")
        lines = (from_json(Revision, line) for page in pages for line in page["revisions"])
        return list(dict.fromkeys(lines))  # an edit between two pages repeats a line

    def export(self) -> list[Example]:
        """Every example, the one edited last at the end."""
        return [*reversed(self._page().examples)]

    def example(self, id: str) -> Example:
        return from_json(Example, self._endpoint.get(_example_route(id, "an id")))

    def browse(
        self, *, label: str | None = None, containing: str = "", offset: int = 0, limit: int = 50
    ) -> Page:
        return self._page(
            label=validation.as_name(label, "label"),
            containing=validation.text_at(containing, "containing"),
            offset=validation.as_count(offset, "offset"),
            limit=validation.as_count(limit, "limit"),
        )

    def summary(self) -> Summary:
        return from_json(Summary, self._endpoint.get())

    def info(self) -> Info:
        return from_json(Info, self._endpoint.get())

    def quality(self) -> Quality:
        return self.info().quality

    def _classify(self, texts: list[str], vectors: Any, body: dict[str, Any]) -> list[Prediction]:
        rows = _with_vectors(vectors, texts=texts)
        replies = self._endpoint.query("/classify/columns", rows, **body)
        return list(chain.from_iterable(map(predictions_from, replies)))

    def _page(self, **query: Any) -> Page:
        """Of one revision: it starts again if an edit comes between two requests."""
        for _ in range(MAX_READINGS):
            pages: list[Page] = []
            for reply in self._endpoint.pages("/examples", "examples", **query):
                pages.append(from_json(Page, reply))
                if pages[-1].revision != pages[0].revision:
                    break
            else:
                return replace(pages[0], examples=[e for page in pages for e in page.examples])
        raise ServiceError(f"{self.name!r} kept changing while it was read; try again later")


def _question(
    explain: bool, where: Where | None, allowed: Column | None, options: MethodOptions
) -> dict[str, Any]:
    """The body of a request to classify, without its texts."""
    Method(**options)
    labels = Filter.of(None, allowed).labels
    chosen = None if labels is None else sorted(labels)
    return {"explain": bool(explain) or None, "where": _where(where), "allowed": chosen, **options}


def _where(where: Where | None) -> dict[str, list[str]] | None:
    return None if where is None else {key: sorted(each) for key, each in Filter.of(where).where}


def _with_vectors(vectors: Any, **rows: list[Any]) -> dict[str, list[Any]]:
    if vectors is None:
        return rows
    return rows | {"vectors": list(validation.as_vectors(vectors, count_rows(rows)))}


def _example_rows(examples: list[Example], vectors: Any) -> dict[str, list[Any]]:
    return _with_vectors(vectors, examples=[e.to_dict(multi_label=True) for e in examples])


def _example_route(id: str, name: str) -> str:
    return f"/examples/{quote(validation.required_name(id, name), safe='')}"


def _selection(
    ids: Column, texts: Texts, labels: Column, where: Where | None
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The rows that may be split, and the rest of the body.

    Ids, texts and labels can name the same example, so a mixture of them must stay together.
    """
    named = validation.as_selection(ids, texts, labels)
    given = {
        name: list(dict.fromkeys(values))
        for name, values in zip(("ids", "texts", "labels"), named, strict=True)
        if values
    }
    body = {"where": _where(where)}
    return (given, body) if len(given) == 1 else ({}, {**given, **body})
