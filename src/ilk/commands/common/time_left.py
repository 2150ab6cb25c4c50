"""How long each stage of a command will take, from its rate so far, in plain lines."""

from collections.abc import Callable
from dataclasses import dataclass

LONG_SECONDS = 10  # a shorter stage prints nothing
MIN_SECONDS_LEFT = 5  # a stage that is nearly over is not announced
MEASURING_SECONDS = 1
MIN_STEPS = 2  # steps run side by side, so the first to end understates the rate
# A log gets its next line once both of these have passed.
SECONDS_PER_LINE = 30
SHARE_PER_LINE = 0.1

ENCODING = "Encoding"
STAGES_OF_TEXTS = (ENCODING, "Classifying", "Judging")  # the others count folds, epochs or methods


def duration(seconds: float) -> str:
    """Rounded as far as an estimate deserves: "25 s", "4 min", "2 h 10 min"."""
    if (rounded := max(5, 5 * round(seconds / 5))) < 90:
        return f"{rounded} s"
    if (minutes := max(2, round(seconds / 60))) < 60:
        return f"{minutes} min"
    hours, minutes = divmod(round(minutes, -1), 60)
    return f"{hours} h {minutes} min" if minutes else f"{hours} h"


@dataclass
class _Stage:
    name: str
    first_done: int
    first_total: int
    done: int
    total: int
    reported_at: float
    seconds: float = 0
    seconds_at_line: float | None = None
    done_at_line: int = 0

    def rate(self) -> float | None:
        steps = self.done - self.first_done
        measured = self.seconds >= MEASURING_SECONDS and steps >= MIN_STEPS
        return steps / self.seconds if measured else None

    def seconds_left(self) -> float | None:
        rate = self.rate()
        return max(self.total - self.done, 0) / rate if rate and self.total else None

    def next_line(self, repeat: bool) -> str | None:
        """The line that is due now, if any."""
        rate, left = self.rate(), self.seconds_left()
        if rate is None or (left is not None and left < MIN_SECONDS_LEFT):
            return None
        if self.seconds_at_line is None:
            if self.seconds + (left or 0) <= LONG_SECONDS:
                return None
        elif not (
            repeat
            and self.seconds - self.seconds_at_line >= SECONDS_PER_LINE
            and self.done - self.done_at_line >= SHARE_PER_LINE * (self.total or self.done)
        ):
            return None
        if left is None:
            speed = f"{rate:,.0f} a second" if rate >= 10 else f"{60 * rate:,.0f} a minute"
            return f"{self.name}: {self.done:,} so far, {speed}"
        if self.seconds_at_line is None:
            return f"{self.name}{self._size()}: about {duration(left)}"
        return f"{self.name}: {100 * self.done // self.total}% done, about {duration(left)} left"

    def _size(self) -> str:
        if self.name not in STAGES_OF_TEXTS:
            return ""
        if self.total == self.first_total:
            return f" {self.total:,} texts"
        # A total that moves is an estimate, good for two digits.
        return f" roughly {round(self.total, 2 - len(str(self.total))):,} texts"


class TimeLeft:
    """Follows progress reports, and tells `say` how long each long stage will take.

    With `repeat`, it also says now and then how much is left. A total of 0 is unknown. A stage may
    run inside another, and begins anew when it reports 0 done. Calls must not overlap.
    """

    def __init__(
        self, say: Callable[[str], None], clock: Callable[[], float], repeat: bool
    ) -> None:
        self._say, self._clock, self._repeat = say, clock, repeat
        self._stages: dict[str, _Stage] = {}

    def report(self, name: str, done: int, total: int) -> None:
        now = self._clock()
        if not done or name not in self._stages:
            self._stages[name] = _Stage(name, done, total, done, total, now)
            return
        stage = self._stages[name]
        passed = now - stage.reported_at
        if name == ENCODING:
            # Vectors are kept, so the later steps of a stage around this one will not wait for it.
            for other in self._stages.values():
                other.reported_at += passed
        stage.seconds += passed
        stage.reported_at, stage.total = now, total
        stage.done = max(stage.done, done)  # threads may report out of order
        if line := stage.next_line(self._repeat):
            stage.seconds_at_line, stage.done_at_line = stage.seconds, stage.done
            self._say(line)

    def seconds_left(self, name: str) -> float | None:
        """As of the stage's latest report. None until its rate and its total are known."""
        return self._stages[name].seconds_left()
