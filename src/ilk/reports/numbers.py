"""Figures as people read them. A dash stands for one that is not known."""


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def decimal(number: float | None) -> str:
    return "-" if number is None else f"{number:.3f}"
