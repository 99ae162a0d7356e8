"""Diffs and merges texts line by line, with libgit2."""


def unified_diff(before: str, after: str, name: str = "workflow.yaml") -> str:
    """Return a patch for `patch -p1` or `git apply`, or "" if the texts are the same."""
    if before == after:
        return ""
    import pygit2  # Slow to import. difflib is not, but takes minutes on a large workflow's repetitive lines.

    old, new = (text.encode(errors="surrogatepass") for text in (before, after))
    patch = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
    hunks = patch[patch.index(b"\n@@ ") :].decode(errors="surrogatepass")
    return f"--- a/{name}\n+++ b/{name}{hunks}"


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Return `base` with both sides' changes, or None if they conflict. As in git, changes to adjacent lines do."""
    import pygit2  # Slow to import, and most processes never merge.
    from pygit2.enums import FileMode, ObjectType

    blobs: dict[pygit2.Oid, bytes] = {}

    class InMemory(pygit2.OdbBackend):
        """An object store in memory. libgit2 merges only stored objects, and a workflow must not touch the disk."""

        def read_cb(self, oid: pygit2.Oid) -> tuple[int, bytes]:
            return ObjectType.BLOB, blobs[oid]

    objects = pygit2.Odb()
    objects.add_backend(InMemory(), 1)
    repository = pygit2.Repository()
    repository.set_odb(objects)
    entries = []
    for text in (base, ours, theirs):
        # Escaped, no text counts as binary. With an added line end, none is empty.
        blob = b"".join(line.encode("unicode_escape") + b"\n" for line in text.split("\n"))
        entries.append(pygit2.IndexEntry("workflow", pygit2.hash(blob), FileMode.BLOB))
        blobs[entries[-1].id] = blob
    try:
        result = repository.merge_file_from_index(entries[0], entries[1], entries[2])
    finally:
        blobs.clear()  # pygit2 never frees a backend.
    assert not isinstance(result, str)
    return result.contents[:-1].encode().decode("unicode_escape") if result.automergeable else None
