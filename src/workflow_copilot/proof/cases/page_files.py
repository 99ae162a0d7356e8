"""The files of recorded pages that cases name: their limits, and how they are written, compressed and read.

A file is the JSON of a `Chain`. It never changes once it is written, so a rename is noted in its case instead.
"""

import lzma
import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from workflow_copilot.workflow.wording import format_path, quote

if TYPE_CHECKING:
    from workflow_copilot.browser.chain import Chain

FORMAT = 1
MAX_BYTES = 16 << 20
MAX_PACKED_BYTES = 2 << 20
"""The limit on one compressed file. With the cases' text, it must fit a client's 4 MiB."""
MAX_WORKFLOW_BYTES = 6 << 20
"""The limit on a workflow's compressed files together. With its text and its cases, they must fit one request."""
MAX_FILES = 200
FETCH_SECONDS = 25
"""How long Skyvern is given to send the pages of a run that becomes a case."""
LIMITS = f"{MAX_FILES} files, of {MAX_WORKFLOW_BYTES >> 20} MiB together when compressed"
STAND_IN = re.compile(r"__MASKED_secret_[0-9a-f]{12}__")
"""What a case has in place of a secret that its pages have a token for. The two have the same digits."""

_DECOMPRESSOR_BYTES = 128 << 20
_AGAIN = "restore it, or write the case again with add-case"

ReadPages = Callable[[str], Awaitable[bytes]]
"""Returns the compressed file that has a name. Raises PagesError."""


class PagesError(Exception):
    """A file of pages cannot be used. The message is a clause that follows the file's name."""


def stand_in_for(token: str) -> str:
    return token.replace("_page_", "_secret_")


def token_of(stand_in: str) -> str:
    return stand_in.replace("_secret_", "_page_")


def fit(sizes: list[int]) -> bool:
    """Whether one workflow may have compressed files of these sizes."""
    return len(sizes) <= MAX_FILES and sum(sizes) <= MAX_WORKFLOW_BYTES


def as_text(chain: "Chain") -> str:
    """Write a chain for a file that people review, with a line for each field."""
    from workflow_copilot.browser.chain import to_json

    return to_json(chain, indent=2) + "\n"


def compress(text: str) -> bytes:
    """Compress a file's text. The result is the same whichever line ends git gave the file. Raises PagesError."""
    content = text.replace("\r\n", "\n").encode()
    if len(content) > MAX_BYTES or len(packed := lzma.compress(content, preset=2)) > MAX_PACKED_BYTES:
        raise _too_large()
    return packed


def decompress(packed: bytes) -> str:
    """Return the text of a file that a client may have compressed. Raises PagesError."""
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_XZ, _DECOMPRESSOR_BYTES)
    try:
        content = decompressor.decompress(packed, MAX_BYTES + 1)
        if len(content) > MAX_BYTES or len(packed) > MAX_PACKED_BYTES:
            raise _too_large()
        if decompressor.eof:
            return content.decode("utf-8-sig")
    except (lzma.LZMAError, UnicodeDecodeError):
        pass
    raise PagesError("is not UTF-8 text that is compressed with xz")


def read(packed: bytes) -> "Chain":
    """Read a compressed file, in a worker. Raises PagesError."""
    from pydantic import ValidationError  # This is slow to import, and most cases have no pages.

    from workflow_copilot.browser.chain import Chain

    text = decompress(packed)
    if text.startswith("version https://git-lfs."):
        raise PagesError("is only a Git LFS pointer; run `git lfs pull`")
    try:
        chain = Chain.model_validate_json(text)
    except ValidationError as error:
        problems = error.errors()
        stated = next((one["input"] for one in problems if one["loc"] == ("format",)), None)
        if isinstance(stated, int) and stated > FORMAT:
            raise PagesError(f"has format {stated}, which a later release wrote; upgrade workflow-copilot") from None
        where = f"at {quote(format_path(problems[0]['loc']))}: " if problems[0]["loc"] else ""
        raise PagesError(f"is damaged ({where}{problems[0]['msg']}); {_AGAIN}") from None
    if not chain.pages:
        raise PagesError(f"has no page; {_AGAIN}")
    return chain


def _too_large() -> PagesError:
    return PagesError(f"is over the limit of {MAX_BYTES >> 20} MiB, or of {MAX_PACKED_BYTES >> 20} MiB when compressed")
