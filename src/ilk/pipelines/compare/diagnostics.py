"""`evaluate` as a comparison of one method, for its report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ilk.arrays import Floats
from ilk.classifiers.baselines.specs import MethodSpec
from ilk.classifiers.methods import Method
from ilk.pipelines.compare.design import plan
from ilk.pipelines.compare.experiment import RunContext
from ilk.pipelines.compare.options import FilePath, check_report
from ilk.pipelines.compare.ranking import MethodRun
from ilk.pipelines.compare.split_runner import SplitRunner
from ilk.pipelines.evaluate import Evaluation, evaluate
from ilk.records import Example, Progress
from ilk.runtime.handle import Handle
from ilk.runtime.query import Query
from ilk.storage.embedding_cache import Embeddings
from ilk.text.keys import text_keys


def evaluate_with_report(
    handle: Handle,
    query: Query,
    examples: Sequence[Example],
    out_of_scope: Sequence[str],
    method: Method,
    vectors: Floats | None,
    progress: Progress,
    report: FilePath,
) -> Evaluation:
    """`evaluation.evaluate`, and its page."""
    check_report(report)
    from ilk.reports.comparison import all_charts, write_evaluation

    snapshot, texts = query.snapshot, [e.text for e in examples] + list(out_of_scope)
    encoder, context = (
        snapshot.encoder,
        RunContext(handle.database, progress, snapshot.encoder.spec.name),
    )
    if vectors is None:
        vectors = context.embed(encoder, texts).of(texts)
    result = evaluate(query, examples, out_of_scope, method, vectors, progress)
    if len(snapshot.points.labels) < 2:  # nothing to chart
        write_evaluation(report, handle.name, result)
        return result

    keys, first = np.unique(text_keys(texts), return_index=True)
    context.known[encoder.spec.fingerprint] = Embeddings(keys, vectors[first])
    with handle.as_of(snapshot.entry) as table:
        stored = list(filter(query.filter.passes, table.all()))
    multi_label = snapshot.entry.multi_label
    rows = [row for row, e in enumerate(examples) if e.text.strip() and (e.labels or multi_label)]
    spec = MethodSpec.named(method.method + "-euclidean" * (method.metric == "euclidean"))
    spec = replace(spec, k=method.k, weighted=method.weighted)
    experiment = plan(snapshot.entry, stored, [examples[row] for row in rows], None)
    experiment = replace(experiment, specs=[spec], encoders=[encoder])
    answers = list(query.answers([texts[row] for row in rows], method, vectors[rows]))
    this = SplitRunner(context, experiment, experiment.splits[0], encoder)
    predictions = this.predictions(answers, snapshot.points.labels)
    method_run = MethodRun(spec, encoder.spec.name, False, spec.name, predictions, 0, None, None)
    write_evaluation(report, handle.name, result, all_charts(context, experiment, [method_run]))
    return result
