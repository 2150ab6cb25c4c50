"""What every study does: run experiments, keep their results, and leave collections behind."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from ilk.classifiers.baselines.specs import MethodSpec
from ilk.encoders import DEFAULT_MODEL
from ilk.errors import IlkWarning
from ilk.pipelines.compare import Comparison, ranking
from ilk.pipelines.compare.experiment import Experiment, RunContext
from ilk.pipelines.compare.options import CheckedOptions
from ilk.pipelines.compare.ranking import MethodRun
from ilk.records import Example
from ilk.reports import FilePath
from ilk.reports.comparison import summary
from ilk.reports.numbers import decimal
from ilk.reports.page import Block, Facts, Heading, Paragraph, write_page
from ilk.runtime import saved_models
from ilk.runtime.handle import Handle
from ilk.storage import open_storage
from ilk.store import Store
from ilk.studies.findings import Headline, Study
from ilk.studies.sources import Folder

Row = TypeVar("Row")
TITLES = {"freud": "The Freud study", "mbti": "The MBTI study", "moma": "The MoMA study"}


def specs(names: str) -> list[MethodSpec]:
    return list(map(MethodSpec.named, names.split()))


def sample(rows: Sequence[Row], most: int) -> list[Row]:
    """At random, in their own order. A larger sample holds a smaller one."""
    return [rows[at] for at in np.sort(np.random.default_rng(0).permutation(len(rows))[:most])]


class StudyRunner:
    def __init__(
        self,
        store: Store,
        folder: Folder,
        quick: bool,
        options: CheckedOptions,
        report: FilePath | None,
    ) -> None:
        self.folder, self.quick, self.options = folder, quick, options
        self.context = RunContext(open_storage(store.path), options.progress)
        self.notes = ["This is a quick run on a sample, not the study's figures."] if quick else []
        self._report = report
        self._store = store
        self._results: dict[str, Comparison] = {}
        self._collections: dict[str, list[str]] = {}
        self._blocks: list[Block] = []

    def run(self, experiment: Experiment) -> list[MethodRun]:
        return ranking.run_experiment(self.context, experiment)

    def run_and_record(
        self, name: str, experiment: Experiment
    ) -> tuple[Comparison, list[MethodRun]]:
        runs = self.run(experiment)
        return self.record(name, experiment, runs), runs

    def section(self, title: str, about: str) -> None:
        self._blocks += [Heading(title), Paragraph(about)]

    def record(
        self, name: str, experiment: Experiment, method_runs: Sequence[MethodRun]
    ) -> Comparison:
        result = self._results[name] = ranking.rank(experiment, method_runs)
        heading = f"{name[0].upper()}{name[1:]} ({result.texts:,} test texts; {result.split})"
        self._blocks += [Heading(heading, 3), *summary(result)]
        return result

    def draw(self, blocks: Callable[[], Iterable[Block]]) -> None:
        if self._report is not None:
            self._blocks += blocks()

    def build_collection(
        self,
        name: str,
        examples: Sequence[Example],
        models: Iterable[MethodRun] = (),
        group: str | None = None,
    ) -> None:
        """Build a collection under the first free name, unless an earlier run has built it."""
        store = self._store
        name = f"{name}-quick" if self.quick else name
        candidates = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        name = next(each for each in candidates if each not in store or self._holds(each, examples))
        if name not in store:
            # The public data has its faults, such as one title under both genders.
            with warnings.catch_warnings(action="ignore", category=IlkWarning):
                # It must read texts as the study's models did, which are saved with it.
                progress = self.context.progress
                store.build(
                    name, examples, groups=group, raw=True, max_tokens="all", progress=progress
                )
        handle = Handle(self.context.storage, name)
        self._collections[name] = []
        with handle.reading() as (entry, _):
            pass
        for run in models:
            if run.baseline and run.encoder in (None, DEFAULT_MODEL):
                saved_models.save(handle, entry, run.spec, run.baseline)
                self._collections[name].append(run.spec.name)

    def _holds(self, name: str, examples: Sequence[Example]) -> bool:
        with Handle(self.context.storage, name).reading() as (entry, table):
            spec = entry.encoder
            if spec.name != DEFAULT_MODEL or spec != spec.bare or entry.revision > 1:
                return False
            return [replace(example, id=None) for example in table.all()] == list(examples)

    def finish(self, headline: Headline) -> Study:
        name = self.folder.study
        notes = [*self.notes, "Speeds leave out the encoder: the vectors come from the cache."]
        if self._report is not None:
            facts = [(headline.meaning, decimal(headline.value))]
            facts.append(("left in the store", ", ".join(self._collections)))
            blocks = [Facts(facts), *map(Paragraph, notes), *self._blocks]
            write_page(self._report, TITLES[name], blocks)
        return Study(name, headline, self._results, self._collections, notes)
