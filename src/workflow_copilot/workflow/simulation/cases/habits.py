"""Says how to write in Jinja what a faulty rule has written as in Python, JavaScript or Ansible."""

import re

_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_EVERY_ROW = "to check every row, write `not ROWS | rejectattr('amount', 'gt', 0)`, or put `after` on a block in a loop"
_IN_JINJA = {
    r"(?<![.\w])(?:all|any)\(|\| *(?:all|any)\b|\bfor \w+ in\b|=>": _EVERY_ROW,
    r"(?<![.\w|])(?<!\| )(?:len|sum|min|max|abs|round|int|float|str)\(": (
        "use a filter in place of a function, as in `rows | length` or `amount | float`"
    ),
    r"&&|\|\||!(?!=)": "write `and`, `or` and `not`",
    r"[=!]==|^[^(]*[^=!<>(]=(?!=)|<>": "compare with `==` or `!=`",
    r"(?<![.\w])(?:null|nil)\b": "write `none`",
    r"\bis (?:not )?empty\b": "write `rows | length > 0` for what must not be empty",
    r"\bis (?:not )?(?:match|search|regex)\b|\| *regex_": (
        "Jinja has no regular expressions, so use `in` or a method such as `.startswith('A')` or `.isdigit()`"
    ),
}


def hint_for(expression: str) -> str:
    """Return the end of a message about an expression that was refused, or "" if it shows no such habit."""
    code = _STRING.sub("''", expression)
    return next((f"; {hint}" for habit, hint in _IN_JINJA.items() if re.search(habit, code)), "")
