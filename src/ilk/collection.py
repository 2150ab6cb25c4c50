"""The public API of a collection. Each method checks its input and calls a pipeline."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ilk import validation
from ilk.arrays import Floats
from ilk.classifiers.methods import Method, MethodOptions, check_search
from ilk.config import CalibrationSample
from ilk.encoders.embeddings import Embeddings
from ilk.errors import InputError, NotFoundError, parameter, warn
from ilk.frames import Predictions
from ilk.options import (
    CHECK,
    COUNT,
    EDIT_OPTIONS,
    EXPLAIN,
    LEARN,
    METHOD_OPTIONS,
    METRIC,
    PROGRESS,
    PURGE,
    SAMPLE,
    SUSPECTS,
    TOP,
    VECTORS,
    WHERE,
    K,
    MaxTokens,
    documented,
)
from ilk.pipelines import changes, describe, learn
from ilk.pipelines.calibrate import RejectionTarget, recalibrate
from ilk.pipelines.checks import recalibrate_if_due
from ilk.pipelines.describe import Info, Rejection, Summary
from ilk.pipelines.edit import Edit, EditOptions, edit
from ilk.pipelines.evaluate import Evaluation, EvaluationSet, score_answers
from ilk.pipelines.fallback import Fallback, FallbackFunction
from ilk.pipelines.feedback import Feedback, feedback
from ilk.pipelines.labels import set_closed
from ilk.pipelines.learn import Learning
from ilk.pipelines.quality import Quality, quality
from ilk.pipelines.refit import reembed, refit, refit_if_due
from ilk.pipelines.requirements import judged, parse_conditions
from ilk.pipelines.sync import sync
from ilk.pipelines.undo import undo
from ilk.records import (
    Example,
    Metric,
    Page,
    Prediction,
    Progress,
    Revision,
    SearchResult,
    no_progress,
)
from ilk.reports import check_report
from ilk.runtime.filters import Filter, Where
from ilk.runtime.handle import Handle
from ilk.runtime.metadata_index import matching
from ilk.runtime.query import Query
from ilk.storage import open_storage
from ilk.verdicts import as_verdicts, with_answers

if TYPE_CHECKING:  # their libraries would slow every start
    from ilk.pipelines.audit import Audit, AuditOptions, Decision
    from ilk.pipelines.compare import CompareOptions, Comparison
    from ilk.pipelines.discover import DiscoverOptions, Discovery
    from ilk.pipelines.tune import Tuning

Texts = Iterable[str]
Column = Iterable[Any]
"""A list, an array or a pandas column, with one value per text."""


DEFAULT_METHOD = Method()
MAX_UNPICKLED = 16  # stay loaded, since a worker unpickles its collection anew for each task


class Collection:
    """Examples, one encoder, an index and a fitted classifier. Get one from a `Store`.

    It may be shared by threads, used after a fork, and pickled. Every call sees all the edits that
    were acknowledged before it began, by this process or another.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"<ilk.Collection {self.name!r} in {self._handle.storage.location!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds only the store's location and the name."""
        return _reopen, (self._handle.storage.location, self.name)

    def __len__(self) -> int:
        return self.summary().examples

    @property
    def name(self) -> str:
        return self._handle.name

    @property
    def revision(self) -> int:
        """It rises by one with each edit."""
        with self._handle.reading() as (entry, _):
            return entry.revision

    @property
    def multi_label(self) -> bool:
        with self._handle.reading() as (entry, _):
            return entry.settings.multi_label

    def load(self) -> None:
        """Load now all that answering needs, so that no later call waits for it or needs a file."""
        self._handle.snapshot().encoder.warm()

    @documented(*METHOD_OPTIONS, EXPLAIN, VECTORS, LEARN, CHECK)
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
        """One prediction for each of `texts`, in order. No answer depends on the other texts.

        With `where`, such as `{"tenant": "acme"}`, the first call fits a model on the matching
        examples. `method` is one of `ilk.classifiers.registry.METHODS`, or a saved model's name.

        fallback: a function from a rejected text to its label, or to None for "none of these".
        """
        method = Method(**options) if options else DEFAULT_METHOD
        checked, deferring = validation.as_texts(texts), Fallback(fallback, learn, check)
        query, given = self._query(where, allowed), self._vectors(vectors, len(checked))
        results = query.classify_all(checked, method, explain, given)
        deferring.complete(results, self, where, query.filter.labels, given)
        return Predictions(results, texts)

    @documented(*METHOD_OPTIONS, EXPLAIN)
    def stream(
        self,
        texts: Texts,
        *,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        **options: Unpack[MethodOptions],
    ) -> Iterator[Prediction]:
        """`classify` in constant memory, a few thousand `texts` at a time, at one revision."""
        method = Method(**options)
        return self._query(where, allowed).classify(validation.iter_texts(texts), method, explain)

    @documented(*METHOD_OPTIONS, EXPLAIN)
    def stream_batches(
        self,
        batches: Iterable[Texts],
        *,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        **options: Unpack[MethodOptions],
    ) -> Iterator[list[Prediction]]:
        """`stream` for a slow source: each of the `batches` is answered before the next is read.

        A text that comes again may get the same object, so `copy` a prediction to change it.
        """
        method, checked = Method(**options), map(validation.as_texts, batches)
        return self._query(where, allowed).classify_batches(checked, method, explain)

    @documented(*METHOD_OPTIONS, EXPLAIN, TOP)
    def distribute(
        self,
        texts: Texts,
        scheduler: str,
        *,
        parts: str | os.PathLike[str] | None = None,
        top: int = TOP.default,
        explain: bool = EXPLAIN.default,
        where: Where | None = None,
        allowed: Column | None = None,
        **options: Unpack[MethodOptions],
    ) -> Iterator[Prediction]:
        """`stream` the `texts` through a Dask cluster.

        scheduler: its address, or "local" to start processes on this machine.
        parts: a folder in which finished work is kept, so that the same call again resumes.
        """
        from ilk.pipelines.dask import Question, classify_on

        wanted, top = Filter.of(where, allowed), validation.as_count(top, "top")
        question = Question(Method(**options), wanted, explain, top)
        folder = None if parts is None else Path(parts)
        return classify_on(scheduler, self._handle, validation.iter_texts(texts), question, folder)

    @documented(K, METRIC, WHERE, VECTORS)
    def search(
        self,
        texts: Texts,
        k: int = K.default,
        *,
        metric: Metric = METRIC.default,
        where: Where | None = None,
        vectors: Any = None,
    ) -> list[SearchResult]:
        """The `k` examples nearest to each of `texts`. Ties are broken by the text's hash."""
        check_search(k, metric)
        texts = validation.as_texts(texts)
        query = Query(self._handle, self._handle.snapshot(), Filter.of(where), only_search=True)
        return list(query.search(texts, k, metric, self._vectors(vectors, len(texts))))

    def embed(self, texts: Texts | None = None) -> Floats:
        """The vectors by which `search` compares `texts`, as (texts, dimension) float32.

        Without `texts`, those of the examples, in the order of `export`. An empty text gets NaN.
        """
        texts = [e.text for e in self.export()] if texts is None else validation.as_texts(texts)
        return self._query().embed(texts)

    @documented(*METHOD_OPTIONS, PROGRESS)
    def evaluate(
        self,
        texts: Iterable[str | Example],
        labels: Column | None = None,
        *,
        out_of_scope: Texts = (),
        none_label: Any = None,
        require: Iterable[str] = (),
        where: Where | None = None,
        allowed: Column | None = None,
        vectors: Any = None,
        report: str | os.PathLike[str] | None = None,
        progress: Progress = no_progress,
        **options: Unpack[MethodOptions],
    ) -> Evaluation:
        """Score `classify` on `texts`, whose true labels are `labels`, or on a DataFrame.

        out_of_scope: texts that should be rejected.
        none_label:   the label of those among `texts` that should be rejected too.
        require:      conditions such as "macro_f1>=0.8" or "recall:hate>=0.6", for `passed`.
        vectors:      in a collection of your own vectors, those of `texts`, then `out_of_scope`.
        report:       an HTML file to write.
        """
        method, examples = Method(**options), validation.as_examples(texts, labels)
        examples = validation.with_none(examples, none_label)
        validation.check_label_counts(examples, self.multi_label)
        outside = validation.as_texts(out_of_scope, "out_of_scope")
        given = self._vectors(vectors, len(examples) + len(outside))
        query = self._query(where, allowed)
        test = EvaluationSet.of(query, examples, outside, given)
        known = {*query.snapshot.points.labels}.union(*(e.labels for e in test.examples))
        conditions = parse_conditions(require, known)
        if report is None:
            result = score_answers(query, test, test.answers(query, method, progress))
            return judged(result, conditions)
        from ilk.pipelines.compare.diagnostics import evaluate_and_diagnose

        check_report(report)
        from ilk.reports.comparison import write_evaluation

        result, diagnostics = evaluate_and_diagnose(self._handle, query, test, method, progress)
        write_evaluation(report, self.name, result, diagnostics)
        return judged(result, conditions)

    @documented(PROGRESS)
    def calibrate(
        self,
        *,
        keep: float | None = None,
        precision: float | None = None,
        threshold: float | None = None,
        min_probability: float | None = None,
        recall: Mapping[Any, float] | None = None,
        sample: Iterable[str | Example] | None = None,
        labels: Column | None = None,
        out_of_scope: Texts | None = None,
        reset: bool = False,
        vectors: Any = None,
        progress: Progress = no_progress,
    ) -> Rejection:
        """Refit, and set when to reject. The choices are stored, and outlive later refits.

        keep:         answer this share of in-scope texts.
        precision:    also reject the uncertain, until this share of answers is right, with
                      a confidence of 90%.
        threshold:    fix `blend`'s threshold by hand.
        min_probability: also reject the answers that are less probable than this.
        recall:       for some labels, the share of their texts to catch; `{}` for none.
        sample:       in-scope traffic to measure on, in place of held-out examples; `labels` are
                      optional. It stays until another is given.
        out_of_scope: texts that should be rejected; they stay likewise. They teach as
                      examples of "none of these" do. With none of the first four,
                      the threshold is put where it best tells them from in-scope texts.
        reset:        first forget the stored target, sample and out-of-scope texts.
        vectors:      in a collection of your own vectors, those of `sample`, then `out_of_scope`.
        """
        aim = RejectionTarget(keep, precision, threshold, min_probability, recall)
        inside = None if sample is None else validation.as_examples(sample, labels)
        outside = (
            None if out_of_scope is None else validation.as_texts(out_of_scope, "out_of_scope")
        )
        given = self._embeddings(CalibrationSample(inside or (), outside or ()).texts, vectors)
        return recalibrate(self._handle, aim, inside, outside, given, reset, progress)

    @documented(VECTORS, *EDIT_OPTIONS)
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
        """Append examples. One whose id is stored already replaces that example.

        `texts` are strings or `Example`s; `labels`, `ids` and `metadata` have one value for each.
        Like every edit, it is one durable transaction that counts from the next query.
        """
        examples, given = self._examples(
            validation.as_examples(texts, labels, ids, metadata), vectors
        )
        return edit(self._handle, lambda table: changes.add(table, examples), given, **options)

    @documented(VECTORS, *EDIT_OPTIONS)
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
        """Give `texts` these `labels`. Every stored copy is relabelled, and a new text is added.

        The label `ilk.NONE` makes a text an example of "none of these".

        where:    correct only the copies with this metadata, and give it to a new text. Copies
                  whose metadata differ are refused without it; `{}` means all of them.
        ids:      per text, None or the id to store it under, in place of any example that has it.
        metadata: per text, None or metadata to add.
        """
        rows = validation.as_corrections(texts, labels, ids, metadata)
        (examples, given), scope = self._examples(rows, vectors), _scope(where)
        if scope and scope.where:
            try:
                matching(self._handle, self._handle.snapshot(), scope.where)
            except NotFoundError as error:  # a slip, or the very first tenant
                warn(f"until this correction, {error}")
        return edit(self._handle, lambda t: changes.correct(t, examples, scope), given, **options)

    @documented(VECTORS, *EDIT_OPTIONS)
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
        """Take the right `labels` of answered texts: learn the mistakes, and count the checks.

        texts:   `Prediction`s, or strings.
        labels:  None is "none of these". A row with a blank or NaN is undecided, and left out.
        answers: beside strings, the labels that ilk gave. Without them it classifies the texts now.
        checked: for all texts or for each, whether it was picked at random, whatever its answer.
                 By default, those were that are `due_for_check`. Only they count for `quality`.
        where:   as in `correct`.
        """
        rows, answers = with_answers(
            texts, answers, lambda plain: self.classify(plain, where=where, vectors=vectors)
        )
        given, verdicts = (
            self._embeddings(rows, vectors),
            as_verdicts(rows, labels, answers, checked),
        )
        return feedback(self._handle, verdicts, _scope(where), given, **options)

    @documented(*EDIT_OPTIONS)
    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        label: Any = None,
        vector: Any = None,
        **options: Unpack[EditOptions],
    ) -> Edit:
        """Change the `text` or the `label` of the example with this `id`. The rest of it stays.

        vector: the new text's, in a collection that was built from your own.
        """
        if text is None and (label is None or vector is not None):
            raise InputError("give a new text or label; a vector belongs to a new text")
        if text is not None and not validation.text_at(text, "text").strip():
            raise InputError("the new text is empty; give one, or remove the example")
        identity = validation.required_name(id, "the id")
        labels = None if label is None else validation.as_new_labels(label)
        given = None if vector is None else self._embeddings([text or ""], [vector])
        return edit(
            self._handle, lambda t: changes.update(t, identity, text, labels), given, **options
        )

    @documented(VECTORS, *EDIT_OPTIONS)
    def sync(
        self,
        texts: Iterable[str | Example],
        labels: Column | None = None,
        *,
        ids: Column | None = None,
        metadata: Column | None = None,
        vectors: Any = None,
        force: bool = False,
        **options: Unpack[EditOptions],
    ) -> Edit:
        """Make the collection equal to these examples, matching on id if given, else on text.

        `texts`, `labels`, `ids` and `metadata` are as in `add`. Removing over half of the
        collection needs `force`. A metadata key that no row has stays as it is. `Edit.reverted`
        lists the corrections that the rows lack.
        """
        examples, given = self._examples(
            validation.as_examples(texts, labels, ids, metadata), vectors
        )
        force = force or options.get("dry_run", False)
        return edit(self._handle, lambda t: sync(t, examples, force), given, **options)

    @documented(WHERE, PURGE, *EDIT_OPTIONS)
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
        """Remove the examples with these `ids`, every copy of these `texts`, or whole `labels`.

        `purge` also refits. It cannot be undone, and it works on examples that were removed
        earlier. See `Edit.still_held_by`.
        """
        selection = _selection(ids, texts, labels, where)
        plan = changes.purge if purge else changes.remove
        return edit(self._handle, lambda table: plan(table, selection), **options)

    @documented(*EDIT_OPTIONS)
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
        """Give the label `to` to examples by `ids`, every copy of `texts`, or whole `labels`.

        The last renames a label, or merges it into `to` if that exists. In a multi-label
        collection `to` may be a list. `where` is as in `correct`.
        """
        selection, new = _selection(ids, texts, labels, where), validation.as_new_labels(to)
        return edit(self._handle, lambda table: changes.relabel(table, selection, new), **options)

    @documented(*EDIT_OPTIONS)
    def undo(self, **options: Unpack[EditOptions]) -> Edit:
        """Reverse the latest edit, tuning or rebuild that is not undone, as a new revision."""
        return undo(self._handle, **options)

    def close_labels(self) -> None:
        """From now on, refuse an edit that creates a label, except a rename or an undo."""
        set_closed(self._handle, True)

    def open_labels(self) -> None:
        """Take new labels again."""
        set_closed(self._handle, False)

    @documented(PROGRESS)
    def refit(self, *, if_due: bool = False, progress: Progress = no_progress) -> bool:
        """Fit the models and thresholds to the current examples. Queries and edits go on meanwhile.

        With `if_due`, only if enough has changed and nobody else does it first. True if it did.
        """
        if recalibrate_if_due(self._handle, progress):
            return True
        if if_due:
            return refit_if_due(self._handle, progress)
        refit(self._handle, progress)
        return True

    @documented(PROGRESS)
    def reembed(
        self,
        encoder: str | None = None,
        *,
        max_tokens: MaxTokens | None = None,
        raw: bool | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Choose anew how to read texts, and encode the examples. Until then, the old fit answers.

        `encoder`, `max_tokens` and `raw` are as in `Store.build`. What is not given stays as it
        was asked before, but a tuned encoder gives way to the one that it was tuned from.
        """
        budget = None if max_tokens is None else validation.as_max_tokens(max_tokens)
        reembed(self._handle, encoder, budget, raw, progress)

    @documented(VECTORS, PROGRESS)
    def learn(
        self, texts: Texts, *, vectors: Any = None, progress: Progress = no_progress
    ) -> Learning:
        """Store a sample of these unlabelled `texts`, and refit with what they teach.

        They are never searched, exported or shown. Every later fit learns from them too, and
        `undo` goes back. `texts` may be a stream of any length.
        """
        if vectors is None:
            return learn.learn(self._handle, validation.iter_texts(texts), None, progress)
        texts = validation.as_texts(texts)
        return learn.learn(self._handle, texts, self._embeddings(texts, vectors), progress)

    @documented(PROGRESS)
    def forget(self, *, progress: Progress = no_progress) -> Learning:
        """Erase the traffic that `learn` has stored, for good, and refit without it."""
        return learn.forget(self._handle, progress)

    @documented(PROGRESS)
    def tune(self, *, minutes: float | None = None, progress: Progress = no_progress) -> "Tuning":
        """Fine-tune the encoder on the examples, for at most `minutes` of training.

        The collection moves to the result only if that is better on examples held out from the
        tuning. Queries and edits go on meanwhile, and `undo` goes back.
        """
        from ilk.pipelines.tune import tune

        return tune(self._handle, minutes, progress)

    @documented(VECTORS, PROGRESS)
    def compare(
        self,
        test: Iterable[str | Example] | None = None,
        labels: Column | None = None,
        *,
        report: str | os.PathLike[str] | None = None,
        **options: "Unpack[CompareOptions]",
    ) -> "Comparison":
        """Fit several methods on the same examples, and score them on `test` or a held-out part.

        labels:   the true labels of `test`.
        methods:  names such as "knn" or "tree-pruned", or "all". Default: the quick ones.
        encoders: other encoders, to compare with the collection's own.
        folds:    cross-validate over this many. Default: up to 5.
        save:     baselines to fit on all the examples afterwards, and keep for `classify`.
        epochs:   how long the networks train.
        length:   how many words of a text the LSTM reads.
        report:   an HTML file to write.
        """
        from ilk.pipelines.compare import compare

        examples = None if test is None else validation.as_examples(test, labels)
        check_report(report)
        result, diagnostics = compare(self._handle, examples, report is not None, **options)
        if report is not None and diagnostics:
            from ilk.reports.comparison import write_comparison

            write_comparison(report, self.name, result, diagnostics)
        return result

    @documented(SUSPECTS, PROGRESS)
    def audit(self, **options: "Unpack[AuditOptions]") -> "Audit":
        """Find suspect labels, duplicates, outliers, and labels that overlap or are too small.

        Without `top`, it lists every likely error, and at least a tenth of the examples.
        """
        from ilk.pipelines.audit import audit

        return audit(self._handle, **options)

    @documented(*EDIT_OPTIONS)
    def review(self, decisions: "Iterable[Decision]", **options: Unpack[EditOptions]) -> Edit:
        """Carry out the `decisions` on an audit's findings, as one edit."""
        from ilk.pipelines.audit import review_plan

        return edit(self._handle, review_plan(decisions), **options)

    @documented(COUNT, SAMPLE, VECTORS, PROGRESS)
    def discover(
        self, texts: Texts, *, vectors: Any = None, **options: "Unpack[DiscoverOptions]"
    ) -> "Discovery":
        """In unlabelled `texts`, find missing labels, the texts to label next, and any drift."""
        from ilk.pipelines.discover import discover

        texts = validation.as_texts(texts)
        return discover(self._handle, texts, self._vectors(vectors, len(texts)), **options)

    def log(self) -> list[Revision]:
        """The build and every edit since, newest first."""
        with self._handle.reading() as (_, table):
            return table.log()

    def export(self) -> list[Example]:
        """Every example, in the order added. `Store.build` takes the list as it is."""
        with self._handle.reading() as (_, table):
            return table.all()

    def example(self, id: str) -> Example:
        """The example with this `id`."""
        with self._handle.reading() as (_, table):
            return _selection([id]).named(table)[0]

    def browse(
        self, *, label: str | None = None, containing: str = "", offset: int = 0, limit: int = 50
    ) -> Page:
        """Up to `limit` examples, newest first, after skipping `offset` of them.

        Only those count that have this `label`, and a text `containing` this string in any case.
        """
        label = validation.as_name(label, "label")
        containing = validation.text_at(containing, "containing")
        offset, limit = validation.as_count(offset, "offset"), validation.as_count(limit, "limit")
        with self._handle.reading() as (_, table):
            return table.page(label, containing, offset, limit)

    def summary(self) -> Summary:
        """Sizes and labels, without loading the index."""
        with self._handle.reading() as (entry, table):
            return describe.summarize(entry, table)

    def info(self) -> Info:
        """The summary, the state of rejection and the fast lane, and how fresh the fit is."""
        snapshot = self._handle.snapshot()
        with self._handle.as_of(snapshot.entry) as table:
            closed = self._handle.entry(table.transaction).labels_closed
            summary = describe.summarize(replace(snapshot.entry, labels_closed=closed), table)
        return describe.describe(snapshot, summary, self.quality())

    def quality(self) -> Quality:
        """The precision and the share answered, among the latest texts that `feedback` counted."""
        with self._handle.reading() as (_, table):
            return quality(table.checks())

    def _query(self, where: Where | None = None, allowed: Column | None = None) -> Query:
        wanted = Filter.of(where, allowed)
        return Query(self._handle, self._handle.snapshot(), wanted)

    def _dimension(self) -> int:
        snapshot = self._handle.snapshot()
        if not snapshot.entry.encoder.is_precomputed:
            raise InputError(
                f"{self.name!r} encodes its own texts, and other vectors must not mix with those; "
                f"leave out {parameter('vectors')}, or build a collection from them"
            )
        return snapshot.points.index.dimension

    def _vectors(self, vectors: Any, count: int) -> Floats | None:
        return None if vectors is None else validation.as_vectors(vectors, count, self._dimension())

    def _embeddings(self, texts: list[str], vectors: Any) -> Embeddings | None:
        return (
            None if vectors is None else validation.as_embeddings(texts, vectors, self._dimension())
        )

    def _examples(
        self, examples: list[Example], vectors: Any
    ) -> tuple[list[Example], Embeddings | None]:
        given = self._embeddings([example.text for example in examples], vectors)
        points = self._handle.snapshot().points
        known = () if points.is_unlabelled else points.labels
        return validation.storable(examples, points.multi_label, self.name, known), given


@functools.lru_cache(maxsize=MAX_UNPICKLED)
def _reopen(location: str, name: str) -> Collection:
    return Collection(Handle(open_storage(Path(location)), name))


def _scope(where: Where | None) -> Filter | None:
    return None if where is None else Filter.of(where)


def _selection(
    ids: Column, texts: Texts = (), labels: Column = (), where: Where | None = None
) -> changes.Selection:
    return changes.Selection(*validation.as_selection(ids, texts, labels), _scope(where))
