"""Reads images, PDFs and text files for the model. Pure, and meant for a worker: a small file can take long."""

from dataclasses import dataclass

CHARS_PER_TOKEN = 3  # On the safe side for YAML and JSON.

# For `Workers.run_capped`.
SECONDS = 30
MEMORY_BYTES = 1 << 30


class Unreadable(Exception):
    """The message goes on from the file's name, as in "is empty"."""

    def __init__(self, problem: str, limit: int | None = None) -> None:
        super().__init__(problem)
        self.limit = limit
        """Set if the file is sound, but past this limit."""


@dataclass(frozen=True)
class Media:
    """An image or a PDF that the model can take as it is."""

    content: bytes
    media_type: str
    tokens: int
    """An estimate, on the safe side."""
    pages: int = 0
    """Of a PDF."""
