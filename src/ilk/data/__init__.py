"""Model-written texts that ship with ilk."""

from pathlib import Path

FOLDER = Path(__file__).parent
SUPPORT_MESSAGES = FOLDER / "support.csv"


def off_topic_texts() -> list[str]:
    """Texts on unrelated subjects: a sample of what no collection is about."""
    return (FOLDER / "off_topic.txt").read_text(encoding="utf-8").splitlines()
