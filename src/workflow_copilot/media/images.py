"""Checks and shrinks images, in the four formats that Claude takes."""

import contextlib
import io
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workflow_copilot.media import Media, Unreadable

if TYPE_CHECKING:
    from PIL import Image

FORMATS = {"PNG": "image/png", "JPEG": "image/jpeg", "GIF": "image/gif", "WEBP": "image/webp"}
PATCH_PIXELS = 28  # A token stands for a square of this side.
MOST_TOKENS = 4784  # The API scales a larger image down.
SCREENSHOT_PIXELS = 2000
SCREENSHOT_BYTES = 1 << 20


def media_type_of(content: bytes) -> str:
    """Return an image's media type, going by its header, or "" if the content is not an image."""
    with contextlib.suppress(Unreadable), _opened(content) as image:
        return _media(content, image).media_type
    return ""


def read(content: bytes, max_pixels: int) -> Media:
    """Decode the whole image to check it, and return it unchanged. Raises Unreadable."""
    with _opened(content) as image:
        if max(image.size) > max_pixels:
            problem = f"is {image.width:,} by {image.height:,} pixels; the limit is {max_pixels:,} a side"
            raise Unreadable(problem, max_pixels)
        image.load()
        return _media(content, image)


def fit_screenshot(content: bytes) -> Media:
    """Shrink a screenshot to the API's limits. A long page is cropped to its top first, so that it stays legible."""
    with _opened(content) as image:
        image.load()
        if max(image.size) <= SCREENSHOT_PIXELS and len(content) <= SCREENSHOT_BYTES:
            return _media(content, image)
        top = image.crop((0, 0, image.width, min(image.height, max(2 * image.width, SCREENSHOT_PIXELS))))
    top.thumbnail((SCREENSHOT_PIXELS, SCREENSHOT_PIXELS))
    smaller = io.BytesIO()
    top.convert("RGB").save(smaller, "JPEG", quality=80)
    return Media(smaller.getvalue(), FORMATS["JPEG"], _tokens(top))


@contextlib.contextmanager
def _opened(content: bytes) -> Iterator["Image.Image"]:
    from PIL import Image  # Only a worker that is given an image waits for this.

    Image.MAX_IMAGE_PIXELS = None  # Pillow would warn on standard error. Our own limit and the cap on memory apply.
    try:
        with Image.open(io.BytesIO(content), formats=list(FORMATS)) as image:
            yield image
    except (OSError, SyntaxError, ValueError, EOFError):
        raise Unreadable("is not a whole PNG, JPEG, GIF or WebP image") from None


def _media(content: bytes, image: "Image.Image") -> Media:
    media_type = FORMATS.get(image.format or "", FORMATS["JPEG"])  # Pillow calls a phone's JPEG with two frames MPO.
    return Media(content, media_type, _tokens(image))


def _tokens(image: "Image.Image") -> int:
    return min(math.prod(math.ceil(side / PATCH_PIXELS) for side in image.size), MOST_TOKENS)
