"""The public API of a store: a folder of named collections."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from ilk import validation
from ilk.collection import Collection, Column
from ilk.config import RejectionPolicy, Settings
from ilk.encoders import DEFAULT_MODEL, PrecomputedEncoder, precomputed_spec
from ilk.errors import InputError, NotFoundError, parameter, quote
from ilk.model.preprocessing import load_for
from ilk.options import KEEP, MAX_TOKENS, PROGRESS, RAW, WITH_ENCODERS, MaxTokens, documented
from ilk.pipelines import build
from ilk.pipelines.dask import encoding_on
from ilk.pipelines.learn import sample_traffic
from ilk.records import Example, Progress, no_progress
from ilk.runtime.handle import Handle
from ilk.storage import open_storage

DEFAULT_FOLDER = "ilk-store"


def _folder(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's own can raise)


class Store:
    """Named collections and the embedding cache that they share.

    `path` defaults to `ILK_STORE`, else `./ilk-store`. The folder is made by the first build.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("ILK_STORE") or DEFAULT_FOLDER
        self.path = _folder(chosen)
        self._storage = open_storage(self.path)
        self._handles: dict[str, Handle] = {}

    def __repr__(self) -> str:
        return f"ilk.Store({str(self.path)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.path,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def __getitem__(self, name: str) -> Collection:
        handle = self._handle(name)
        try:
            with handle.reading():
                return Collection(self._handles.setdefault(handle.name, handle))
        except NotFoundError:
            self._handles.pop(handle.name, None)  # another process has dropped it
            raise

    def exists(self) -> bool:
        """Whether a build has made the store."""
        return self._storage.exists()

    def names(self) -> list[str]:
        if not self._storage.exists():
            return []
        with self._storage.reading() as transaction:
            return [entry.name for entry in transaction.entries()]

    @documented(KEEP, MAX_TOKENS, RAW, PROGRESS)
    def build(
        self,
        name: str,
        texts: Iterable[str | Example] = (),
        labels: Column | None = None,
        *,
        ids: Column | None = None,
        metadata: Column | None = None,
        groups: Column | str | None = None,
        label_names: Column | None = None,
        none_label: Any = None,
        descriptions: Mapping[str, str] | Iterable[str] = (),
        traffic: Iterable[str] = (),
        vectors: Any = None,
        encoder: str | None = None,
        multi_label: bool | str | None = None,
        keep: float = KEEP.default,
        max_tokens: MaxTokens = MAX_TOKENS.default,
        raw: bool = RAW.default,
        replace: bool = False,
        scheduler: str | None = None,
        progress: Progress = no_progress,
    ) -> Collection:
        """Make the collection `name`. If that fails, one of the same name stays as it was.

        texts, labels, ids, metadata: one value per example. Labels and ids become strings.
                      `texts` may be a DataFrame, of which `labels` and `ids` may name columns.
        groups:       one value per example, or a metadata key; a group stays in one fold.
        label_names:  what the positions of 0/1 vectors, or class numbers, in `labels` stand for.
        none_label:   the label that marks examples of "none of these". `ilk.NONE` always does.
        descriptions: label names, or names with descriptions. With no texts, that is zero-shot.
        traffic:      unlabelled texts to learn from, as in `Collection.learn`.
        vectors:      your own, one per text, in place of an encoder.
        encoder:      a sentence-transformers model by hub name or folder, "multilingual", or
                      "word2vec", which is fitted on the texts.
        multi_label:  by default, true if any text has several labels. A string is true, and is
                      also the separator with which commands split this collection's label cells.
        replace:      take the place of a collection of this name; `undo` brings that one back.
        scheduler:    encode on a Dask cluster: its scheduler's address, or "local".
        """
        handle = self._handle(name)
        by_key = isinstance(groups, str)
        examples = validation.as_examples(
            texts, labels, ids, metadata, None if by_key else groups, label_names=label_names
        )
        examples = validation.with_none(examples, none_label)
        if by_key and not any(groups in example.metadata for example in examples):
            raise InputError(f"no example has the metadata {quote(groups)}; pass one group a text")
        described = validation.described(descriptions)
        if vectors is not None and (encoder or described or scheduler or max_tokens != "auto"):
            raise InputError(
                "your own vectors leave no use for an encoder, a token budget, descriptions or "
                "a cluster; drop one"
            )
        given = (
            None
            if vectors is None
            else validation.as_embeddings([e.text for e in examples], vectors)
        )
        if multi_label is None:
            multi_label = any(len(example.labels) > 1 for example in examples)
        if not (
            examples := validation.storable(examples + described, bool(multi_label), handle.name)
        ):
            raise InputError("there are no texts to build from; give at least one")
        validation.check_label_limit({label for example in examples for label in example.labels})
        group = None if groups is None else validation.GROUP
        settings = Settings(
            multi_label=bool(multi_label),
            group=groups if isinstance(groups, str) else group,
            policy=RejectionPolicy(validation.as_share(keep, "keep")),
            separator=multi_label if isinstance(multi_label, str) else None,
            raw=bool(raw),
            max_tokens=validation.as_max_tokens(max_tokens),
        )
        unlabelled, _ = sample_traffic(validation.iter_texts(traffic))
        if unlabelled and (given is not None or not any(example.labels for example in examples)):
            raise InputError(
                f"{parameter('traffic')} needs labels to guess, and an encoder; "
                "with your own vectors, call `learn` after the build"
            )
        if not replace:
            build.check_name_is_free(handle)
        if given is None:
            progress("Loading the encoder", 0, 1)
            loaded = load_for(encoder or DEFAULT_MODEL, examples, settings)
        else:
            loaded = PrecomputedEncoder(precomputed_spec(given.vectors.shape[1]))
        elsewhere = None if scheduler is None else encoding_on(scheduler, loaded)
        build.build(
            handle, examples, loaded, settings, given, replace, progress, elsewhere, unlabelled
        )
        return Collection(self._handles.setdefault(handle.name, handle))

    def drop(self, name: str) -> None:
        """Delete the collection `name`, its history, and the vectors that only it uses."""
        handle = self._handle(name)
        build.drop(handle)
        self._handles.pop(handle.name, None)

    @documented(WITH_ENCODERS)
    def backup(
        self, folder: str | os.PathLike[str], *, with_encoders: bool = WITH_ENCODERS.default
    ) -> None:
        """Copy the store, even while others use it, to a new `folder`, which is then a store."""
        for name in self.names() if with_encoders else ():
            # A read-only copy would have to make a lost or outdated fit again at every start.
            Handle(self._storage, name).snapshot()
        self._storage.back_up(_folder(folder), with_encoders)

    def close(self) -> None:
        """Let go of the database file and the loaded indexes."""
        self._storage.close()
        self._handles.clear()

    def _handle(self, name: str) -> Handle:
        name = validation.required_name(name, "the collection's name")
        return self._handles.get(name) or Handle(self._storage, name)
