"""A model's files from the Hugging Face hub, or from its cache when the hub is out of reach."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ilk.encoders.failures import explained
from ilk.errors import InputError

SETTINGS = [
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer.json",
]


def snapshot(name: str, revision: str | None) -> Path:
    """The model's folder in the hub cache, named after its commit. Weights are not fetched."""
    with _asking_for(name):
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(name, revision=revision, allow_patterns=SETTINGS))


def listing(name: str, commit: str) -> list[str] | None:
    """The model's files on the hub; None when neither the hub nor its cache can tell."""
    try:
        with _asking_for(name):
            from huggingface_hub import constants, model_info

            info = model_info(name, revision=commit, timeout=constants.HF_HUB_ETAG_TIMEOUT)
    except InputError:
        with suppress(Exception):  # not every version of the library keeps listings
            from huggingface_hub import get_cached_repo_tree

            return [file.path for file in get_cached_repo_tree(name, revision=commit)]
        return None
    return [file.rfilename for file in info.siblings or []]


def absence_mark(snapshot: Path, file: str) -> Path:
    """The empty file by which the hub's cache records that a commit does not have `file`."""
    return snapshot.parents[1] / ".no_exist" / snapshot.name / file


def download(name: str, commit: str, file: str) -> None:
    with _asking_for(name):
        from huggingface_hub import hf_hub_download

        hf_hub_download(name, file, revision=commit)


def silence_telemetry() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True  # the variable is read only on the first import


@contextmanager
def progress_bars(wanted: bool) -> Iterator[None]:
    """Hide the hub's progress bars for a while, unless they are `wanted`."""
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    hide = not wanted and not are_progress_bars_disabled()
    if hide:
        disable_progress_bars()
    try:
        yield
    finally:
        if hide:
            enable_progress_bars()


@contextmanager
def _asking_for(name: str) -> Iterator[None]:
    silence_telemetry()
    from huggingface_hub import errors

    problem = f"cannot get the encoder {name!r}"
    remedy = "check the name and the connection, or give the path of a model folder"
    with explained(problem, remedy), progress_bars(sys.stderr is not None and sys.stderr.isatty()):
        try:
            yield
        except errors.GatedRepoError as error:
            raise InputError(
                f"{problem}: it is gated; accept its terms on the hub, and set HF_TOKEN"
            ) from error
        except errors.RepositoryNotFoundError as error:
            raise InputError(
                f"{problem}: the hub shows no such model; check the name, or set HF_TOKEN if it "
                "is private"
            ) from error
        except (errors.LocalEntryNotFoundError, errors.OfflineModeIsEnabled) as error:
            from huggingface_hub.constants import HF_HUB_OFFLINE

            why = "the hub is out of reach or refuses"
            if HF_HUB_OFFLINE:
                why = "HF_HUB_OFFLINE is set"
            raise InputError(f"{problem}: it is not fully cached, and {why}; {remedy}") from error
