"""What `ilk serve` was asked for. It imports no web library, so that `--help` stays quick."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from ilk.errors import InputError

EDIT_KEY = "ILK_API_KEY"
READ_KEY = "ILK_READ_KEY"


@dataclass(frozen=True)
class Limits:
    """What one request may hold, and how many may wait."""

    body_bytes: int = 4_000_000
    texts: int = 1_000
    text_characters: int = 100_000
    tokens: int = 250_000
    reply_bytes: int = 32_000_000
    queue: int = 256


@dataclass(frozen=True)
class Settings:
    store: Path
    limits: Limits = field(default_factory=Limits)
    workers: int = 1
    read_only: bool = False
    edit_key: str = field(default="", repr=False)
    read_key: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        for variable, key in ((EDIT_KEY, self.edit_key), (READ_KEY, self.read_key)):
            if not re.fullmatch("[!-~]*", key):
                raise InputError(
                    f"{variable} would not survive in a header; use ASCII with no spaces, "
                    "as from `openssl rand -hex 24`"
                )
        if self.read_key and self.read_key == self.edit_key:
            raise InputError(f"{READ_KEY} equals {EDIT_KEY}, so it could edit; choose another")

    @property
    def has_key(self) -> bool:
        return bool(self.edit_key or self.read_key)
