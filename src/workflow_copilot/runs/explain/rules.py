"""Explains well-known failures without a model call, by matching the built-in rules and the operator's own."""

import functools
import tomllib
from collections.abc import Callable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError, ValidationInfo
from pydantic_core import SchemaError, SchemaValidator, core_schema

from workflow_copilot.runs.explain.status import Category, Sentences, category_number, new_status
from workflow_copilot.runs.record import HEADER_ERROR_CHARS, failed_block, status_name
from workflow_copilot.settings import SettingsError, read_setting_file
from workflow_copilot.text import clip, without_pydantic_prefix
from workflow_copilot.v1.activity_pb2 import ActivitySource, ActivityStatus, Run

_BUILT_IN = ("rules.toml", "data_rules.toml")


@functools.cache
def _compile(pattern: str) -> Callable[[str], bool]:
    """Compile a pattern with the Rust engine in pydantic, which takes linear time whatever an operator writes."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError as error:
        raise ValueError(f"bad regular expression: {str(error).splitlines()[-1].strip()}") from None


def _pattern(pattern: str, info: ValidationInfo) -> str:
    if info.context:  # An operator's file is being read, whose faults are reported with their place.
        _compile(pattern)
    return pattern.removeprefix("^")  # `_text_test` anchors it, after any prefixes that `wrappers` match.


Pattern = Annotated[str, StringConstraints(min_length=1), AfterValidator(_pattern)]
Status = Literal["failed", "terminated", "timed_out", "cancelled", "completed"]


class Rule(BaseModel):
    """One entry of a rules file: which runs it matches, and the explanation that they get."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,60}$")]
    statuses: list[Status] = Field(["failed"], min_length=1)
    engines: list[str] = []
    codes: list[str] = []
    patterns: list[Pattern] = []
    category: Category = "other"
    summary: Annotated[Sentences, StringConstraints(min_length=1)]
    next_step: Sentences = ""

    def covers(self, run: Run) -> bool:
        """Tell whether the run has one of the rule's statuses and engines."""
        return status_name(run.status) in self.statuses and (not self.engines or run.engine in self.engines)

    def explain(self, run: Run) -> ActivityStatus:
        status = new_status(run, ActivitySource.ACTIVITY_SOURCE_RULE, self.summary, self.next_step)
        status.rule, status.failure_category = self.name, category_number(self.category)
        return status


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wrappers: list[Pattern] = []
    rules: list[Rule] = []


class Rules:
    """The operator's rules, then the built-in ones. The constructor raises SettingsError if the file is faulty."""

    def __init__(self, operators_file: Path | None = None) -> None:
        self._operators_file = operators_file
        if operators_file:
            _ = self._files

    @functools.cached_property
    def _files(self) -> list[list[tuple[Rule, Callable[[str], bool] | None]]]:
        """The rules of each file, with their tests.

        Compiling takes a moment, so a test is compiled when a run first gets to it. With an operator's file, whose
        wrappers go into every test, all are compiled now.
        """
        operators_file = self._operators_file
        texts = [read_setting_file(operators_file)] if operators_file else []
        texts.append(b"\n".join(files(__package__).joinpath(name).read_bytes() for name in _BUILT_IN))
        try:
            parsed = [tomllib.loads(text.decode("utf-8-sig")) for text in texts]
            read = [_File.model_validate(file, context=operators_file) for file in parsed]
            wrappers = _any_of([wrapper for file in read for wrapper in file.wrappers])
            if operators_file:
                _check_names(read[0].rules)
            return [
                [(rule, _text_test(rule, wrappers, at_once=bool(operators_file))) for rule in file.rules]
                for file in read
            ]
        except ValueError as error:
            raise SettingsError(f"--activity-rules-file {operators_file}: {_in_one_line(error)}") from None

    def match(self, run: Run) -> Rule | None:
        """Find the first rule that matches a run. Within a file, error codes count before patterns."""
        return next(self._matches(run), None)

    def _matches(self, run: Run) -> Iterator[Rule]:
        codes = {code.upper() for code in run.error_codes}
        block = None if run.error else failed_block(run)  # A client may give the reason only there.
        error = clip(block.failure_reason if block else run.error, HEADER_ERROR_CHARS).strip()
        for file in self._files:
            rules = [(rule, test) for rule, test in file if rule.covers(run)]
            yield from (rule for rule, _ in rules if not rule.codes and not rule.patterns)
            yield from (rule for rule, _ in rules if any(code.upper() in codes for code in rule.codes))
            yield from (rule for rule, test in rules if test and test(error))


def _check_names(rules: Sequence[Rule]) -> None:
    """Refuse two rules of one name in the operator's file.

    A built-in rule's name is allowed, since otherwise a release that adds a rule could break the file.
    """
    names = [rule.name for rule in rules]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"two rules are named {repeated!r}")


def _text_test(rule: Rule, wrappers: str, *, at_once: bool) -> Callable[[str], bool] | None:
    if not rule.patterns:
        return None
    pattern = rf"(?i)^(?:{wrappers}\s*)*{_any_of(rule.patterns)}"
    return _compile(pattern) if at_once else lambda error: _compile(pattern)(error)


def _any_of(patterns: Sequence[str]) -> str:
    return "(?:" + "|".join(f"(?:{pattern})" for pattern in patterns) + ")"


def _in_one_line(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
    return " ".join(f"{place[1:]}: {without_pydantic_prefix(first['msg'])}".split())
