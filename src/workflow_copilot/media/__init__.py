"""Reads attached images, PDFs and text files for the model.

The functions do no I/O. Run them in a worker, since even a small file can take long to decode.
"""

from dataclasses import dataclass

CHARS_PER_TOKEN = 3  # A cautious estimate, even for YAML and JSON.

# The limits for reading one file, for `Workers.run_capped`.
SECONDS = 30
MEMORY_BYTES = 1 << 30


class Unreadable(Exception):
    """A file cannot be used. The message completes a sentence that starts with the file's name, as in "is empty"."""

    def __init__(self, problem: str, limit: int | None = None) -> None:
        super().__init__(problem)
        self.limit = limit
        """The limit that the file exceeds, if that is the only thing wrong with it."""


@dataclass(frozen=True)
class Media:
    """An image or a PDF that has been checked, and can be sent to the model without conversion."""

    content: bytes
    media_type: str
    tokens: int
    """A cautious estimate of the tokens that the file costs."""
    pages: int = 0
    """The number of pages of a PDF, and 0 for an image."""
