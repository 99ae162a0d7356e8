"""Generates awkward values, and Jinja expressions that use them."""

import random
from dataclasses import dataclass, field, replace
from typing import Any

TEXTS = [
    "Ada", "bob", "O'Brien", 'say "hi"', "a b", " padded ", "R&D #2", "é漢😀", "", "0", "no", "None", "false", "12",
    "3.50", "a,b,c", "<b>x</b>", "two\nlines", "back\\slash", "{{ 7 }}", "[1, 2]", "100%", "a+b=c", "null", "end\n",
]  # fmt: skip
NUMBERS = [0, 1, 2, 3, -1, 7, 100, 0.1, 2.5, 1.0, -0.0, 1e21, 1e-7, 2**53 + 1]
ODD_KEYS = ["status", "errors", "output", "extracted_information", "failure_reason", "current_value", "results", "keys"]


def text(rng: random.Random) -> str:
    return rng.choice(TEXTS)


def number(rng: random.Random) -> float:
    return rng.choice(NUMBERS[:7] if rng.random() < 0.6 else NUMBERS)


def anything(rng: random.Random, depth: int = 0) -> Any:
    kind = rng.randrange(7 if depth < 2 else 5)
    if kind == 5:
        return [anything(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == 6:
        return {rng.choice(["a", "b", "id", *ODD_KEYS]): anything(rng, depth + 1) for _ in range(rng.randrange(3))}
    return [text(rng), number(rng), None, rng.random() < 0.5, text(rng)][kind]


def row(rng: random.Random) -> dict[str, Any]:
    tags = [text(rng) for _ in range(rng.choice([0, 1, 2, 2]))]
    return _spoiled(rng, {"name": text(rng), "id": number(rng), "tags": tags, "extra": anything(rng)})


def rows(rng: random.Random) -> list[Any]:
    return [row(rng) if rng.random() < 0.96 else anything(rng) for _ in range(rng.choice([0, 1, 2, 2, 2, 3, 3]))]


def body(rng: random.Random) -> Any:
    return anything(rng) if rng.random() < 0.05 else _spoiled(rng, row(rng) | {"rows": rows(rng)})


def _spoiled(rng: random.Random, mapping: dict[str, Any]) -> dict[str, Any]:
    if rng.random() < 0.08:
        del mapping[rng.choice(list(mapping))]
    if rng.random() < 0.1:
        mapping[rng.choice([*mapping, *ODD_KEYS])] = anything(rng)
    return mapping


FORMS = {
    "text": [
        "T", "T", "T", "R.name", "R['name']", "T | upper", "T | lower", "T | trim", "T | title", "T | capitalize",
        "T ~ N", "T | replace('a', 'o')", "T | urlencode", "L | join(', ')", "T[:2]", "T.strip()", "A | string",
        "A | default('none')", "A | default('empty', true)", "A | tojson", "T | e", "'%s!' | format(A)",
        "N | string", "T | truncate(5, true, '', 0)", "T | striptags", "(T if B else T)", "R.get('name', 'x')",
        "T | center(7)", "(A or 'other')", "T | indent(2)", "R | urlencode", "T | reverse", "'%.2f' % N",
        "'{}-{}'.format(T, N)", "A | pprint", "N | filesizeformat", "T | wordwrap(3)", "T | forceescape",
        "(T | safe) + T", "current_date",
    ],
    "number": [
        "N", "N", "R.id", "N + 1", "N * N", "N / 2", "N // 2", "N % 3", "L | length", "T | length", "T | int",
        "T | float", "N | round(1)", "N | abs", "N | int", "S | sum(attribute='id')", "T | wordcount", "-N",
        "10 / N", "[N, N] | max", "N | round(0, 'ceil')", "S | map(attribute='id', default=0) | sum", "A | int(5)",
    ],
    "bool": [
        "N > 1", "N == 0", "N <= N", "T == T", "T in L", "'a' in T", "A is none", "A is defined", "A is string",
        "not B", "(B and B)", "(B or B)", "L | length > 1", "A is mapping", "N is odd", "T.startswith('A')", "A > 1",
        "R.missing is defined", "A == 0", "'id' in R", "A is number", "A is iterable", "true", "N != 1", "A is true",
    ],
    "list": [
        "R.tags", "R.tags", "[T, T]", "T.split(',')", "S | map(attribute='name') | list", "L | sort", "L + L",
        "L | unique | list", "L[1:]", "range(2) | list", "R.keys() | list", "L | select | list", "R | dictsort",
        "L | reverse | list", "L | batch(2) | list", "R.items() | list", "[N, A]", "L | map('upper') | list",
    ],
    "rows": [
        "S", "S", "S", "S | selectattr('id') | list", "S | sort(attribute='name')", "S[:2]", "[R]",
        "S | rejectattr('name', 'equalto', 'Ada') | list", "S | default([], true)", "(S or [])",
    ],
    "row": [
        "R", "R", "R", "R", "R", "R", "S[0]", "S | last", "(R | default({}))", "dict(R, id=9)",
    ],
    "any": [
        "T", "N", "B", "L", "R", "S", "A", "A", "A", "R.extra", "R.extra", "R.missing", "missing", "none", "L[0]",
        "L | first", "{'k': T, 'a': N}", "(N, T)", "(T if B)", "R.extra.a", "S | groupby('name')", "L[5]",
    ],
}  # fmt: skip
_KINDS = {"T": "text", "N": "number", "B": "bool", "L": "list", "S": "rows", "R": "row", "A": "any"}
_STATEMENTS = [
    "{% if B %}yes{% elif A %}maybe{% else %}no{% endif %}",
    "{% for x in L %}{{ loop.index }}:{{ x }}{% if not loop.last %}, {% endif %}{% else %}-{% endfor %}",
    "{% set total = namespace(n=0) %}{% for x in S %}{% set total.n = total.n + 1 %}{% endfor %}{{ total.n }}",
    "{% set x = A %} {{- x -}} {# note #}\n",
    "{% if B %}{{ A | json }}{% else %}{{ L | json }}{% endif %}",
    "{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(T) }}",
    "{% filter upper %}a {{ T }}{% endfilter %}{% raw %} {{ x }}{% endraw %}",
    "{% set x %}{{ A }}!{% endset %}{{ x | length }}",
    "{% set all = [] %}{% for x in S %}{% set _ = all.append(x.id) %}{% endfor %}{{ all | json }}",
    "{% for k, v in R.items() %}{{ k }}={{ v }};{% endfor %}",
]


@dataclass(frozen=True)
class Names:
    """The expressions that a template may use at one place in a workflow, by the kind of value that each gives."""

    kinds: dict[str, list[str]] = field(default_factory=dict)

    def adding(self, **more: list[str]) -> "Names":
        return replace(self, kinds={kind: self.kinds.get(kind, []) + more.get(kind, []) for kind in FORMS})

    def expression(self, rng: random.Random, kind: str, depth: int = 0) -> str:
        known = self.kinds[kind]
        if known and (depth >= 2 or rng.random() < 0.3 + 0.45 * depth):
            return rng.choice(known[-4:] if rng.random() < 0.6 else known)  # Prefer the newest names.
        return self.fill(rng, rng.choice(FORMS[kind]), depth + 1)

    def fill(self, rng: random.Random, form: str, depth: int = 1) -> str:
        """Replace each capital letter that stands for a kind (see _KINDS) with a random expression of that kind."""
        parts = []
        for index, letter in enumerate(form):
            is_alone = not any(
                c.isalnum() or c in "'_" for c in form[max(index - 1, 0) : index] + form[index + 1 :][:1]
            )
            inner = self.expression(rng, _KINDS[letter], depth) if letter in _KINDS and is_alone else letter
            parts.append(f"({inner})" if " " in inner.strip() else inner)
        return "".join(parts)

    def template(self, rng: random.Random) -> str:
        if rng.random() < 0.1:
            return self.fill(rng, rng.choice(_STATEMENTS))
        inner = self.expression(rng, rng.choice(["text", "number", "bool", "list", "any", "any", "any"]))
        forms = ["{{ ? }}"] * 40 + ["{{ (?) | json }}"] * 40 + ["is {{ ? }}."] * 10 + ["{{ (?) | tojson }}"] * 5
        return rng.choice([*forms, " {{ (?) | json }}", "{{ (?) | json }}\n", "{{ ? | json }}"]).replace("?", inner)
