"""Untrusted text inside a prompt."""

import hashlib


def section(name: str, text: str) -> str:
    """Wrap `text` in tags that it cannot close: they end in a hash of the text itself."""
    tag = f"{name}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:16]}"
    return f"<{tag}>\n{text}\n</{tag}>"
