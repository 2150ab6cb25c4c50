"""Label Studio's full JSON export, flattened as its CSV and JSON-MIN exports are."""

from collections.abc import Iterable, Iterator
from typing import Any

from ilk.errors import plural, warn
from ilk.io.options import ReadOptions, column_key
from ilk.io.source import mistake

_TASK_KEYS = {"annotations", "completions", "predictions"}  # "completions" before version 1.0


def is_task(value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("data"), dict) or "text" in value:
        return False
    return any(isinstance(value.get(key), list) for key in _TASK_KEYS)


def chosen(value: Any) -> list[Any] | None:
    """The labels in the value of a Choices or Taxonomy result; None for any other value."""
    match value:
        case {"start": _}:  # it labels a span, not the text
            return None
        case {"choices": list(choices)}:
            return choices
        case {"taxonomy": list(paths)} if all(isinstance(path, list) for path in paths):
            return ["/".join(map(str, path)) for path in paths]
    return None


class Tasks:
    """Makes a record of each task: its data, its id, and a column for each set of choices."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self._name, self._named = name, options.known_keys
        self._choice_columns: set[str] = set()
        self._disputed = 0

    def label_column(self) -> str | None:
        """Of the tasks so far, if they have one set of choices."""
        return min(self._choice_columns) if len(self._choice_columns) == 1 else None

    def flatten(self, groups: Iterable[list[tuple[int, Any]]]) -> Iterator[list[tuple[int, Any]]]:
        for group in groups:
            yield [(line, record) for line, task in group for record in self._records(line, task)]
        if self._disputed:
            warn(
                f"{self._name}: the annotations of {plural(self._disputed, 'task')} disagree, "
                "so each is a row of its own; mark one as the ground truth to use it alone"
            )

    def _records(self, line: int, task: Any) -> list[dict[str, Any]]:
        try:
            annotations = task.get("annotations") or task.get("completions") or []
            done = [a for a in annotations if not (a.get("was_cancelled") or a.get("skipped"))]
            true = [annotation for annotation in done if annotation.get("ground_truth")]
            answers = [answer for answer in map(_choices, true or done) if answer]
            named = {key: item for key, item in task.items() if column_key(key) in self._named}
            record = named | task["data"] | ({"id": task["id"]} if "id" in task else {})
        except (AttributeError, KeyError, TypeError) as error:
            problem = "this is not a Label Studio task, as the first record is; export it again"
            raise mistake(self._name, line, problem) from error
        self._choice_columns.update(*answers)
        if all(answer == answers[0] for answer in answers):
            answers = answers[:1]
        else:
            self._disputed += 1
        return [record | answer for answer in answers] or [record]


def _choices(annotation: dict[str, Any]) -> dict[str, Any]:
    by_name: dict[str, list[Any]] = {}
    for result in annotation.get("result") or []:
        if labels := chosen(result.get("value")):
            by_name.setdefault(result.get("from_name", "label"), []).extend(labels)
    return {name: sorted(found) if found[1:] else found[0] for name, found in by_name.items()}
