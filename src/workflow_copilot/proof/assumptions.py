"""Words what a replay on pages assumes, for runs and for cases alike, so that a report can say each thing once."""

from collections.abc import Sequence

_STYLES = "the site's styles, which were not recorded, "


def as_sentences(clauses: Sequence[str]) -> list[str]:
    """Turn clauses that follow "it is assumed that" into sentences. Those about the styles share one."""
    of_styles = sorted(one.removeprefix(_STYLES) for one in clauses if one.startswith(_STYLES))
    joined = [_STYLES + ", and ".join(of_styles)] if of_styles else []
    return [f"It is assumed that {one}." for one in joined + [one for one in clauses if not one.startswith(_STYLES)]]


def without_repeats(of_runs: Sequence[str], of_cases: Sequence[str]) -> list[str]:
    """List each assumption once. A run's is one sentence, and a case's may be several, some of which a run has too."""
    found = dict.fromkeys(of_runs)
    sentences = list(found)
    for text in of_cases:
        for sentence in sentences:
            text = text.replace(sentence, "")
        found[" ".join(text.split())] = None
    # A sentence about the styles says nothing new if another goes on from its end.
    longer = [one for one in found if _STYLES in one]
    return [one for one in found if one and not any(other.startswith(f"{one[:-1]}, and ") for other in longer)]
