"""Generates workflows, each with a case, that have nested loops, branches, failures, code and awkward values.

Every request goes to the parameter `api`, which is a loopback address when the workflow runs. The other types of block
come from families, each in a module of its own. A family's function returns a block, with the names that later
templates may use. It writes what the outside world will do twice: in `Maker.scene` for the real run, and in
`Maker.results` for the case.
"""

import random
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from conformance.simulation import snippets, values
from conformance.simulation.engine import HEADERS
from conformance.simulation.scene import Scene, SetUp
from conformance.simulation.values import Names
from conformance.testbed import Json

_LOOP_REFERENCES = [
    *["S"] * 8, *["{{ S }}"] * 8, "S or []", "(S or [])", "{{ S | default([], true) }}", "S if B else []",
    "S | map(attribute='name')", "R", "A", "{{ S | tojson }}", "{{ R.missing }}", "{{S}}", " S ", "{{ [R] * 2 }}",
    "S + S", "{{ S | json }}", "L", "T",
]  # fmt: skip
_CONDITIONS = ["{{ B }}"] * 8 + [
    "{{ A }}",
    "{{ T }}",
    "{{ L }}",
    "{{ N }}",
    " {{ B }} ",
    "{{ B | json }}",
    "{{ R.x.y }}",
]


Family = Mapping[Callable[["Maker", Names], tuple[Json, Names]], float]
"""The functions that each generate one type of block, with their weights."""


class Maker:
    """Generates one workflow. With `families`, most of its blocks are theirs, and it is smaller."""

    def __init__(self, rng: random.Random, *families: Family, mail_port: int) -> None:
        self.rng, self.mail_port = rng, mail_port
        self.others = {
            partial(make, self): 24 * weight / sum(family.values()) / len(families)
            for family in families
            for make, weight in family.items()
        }
        self.count = 0
        self.depth = 0
        """How many loops and conditionals are around the block that is being generated."""
        self.blocks: list[Json] = []
        """The blocks begun so far."""
        self.workflow: Json = {"title": "Generated"}
        self.definition: Json = {}
        self.scene = Scene()
        self.results: Json = {}
        """The case's `blocks`."""
        self.parameters: list[Json] = []
        self.given: Json = {}
        self.responses: list[str] = []
        """The labels of the http_request blocks generated so far."""
        self.has_code = rng.random() < (0.05 if families else 0.25)  # Code opens the browser, which is slow.
        self.is_linked = rng.random() < 0.85

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def make(self) -> tuple[Json, Json]:
        """Generate the workflow and its case."""
        rng = self.rng
        self.parameters.append({"parameter_type": "workflow", "key": "api", "workflow_parameter_type": "string"})
        self.parameter("word", "string", rng.choice([values.text(rng)] * 6 + [12, True, 1.5]))
        self.parameter("count", "integer", rng.choice([0, 1, 2, 3, "2", " 4 ", -1, True]))
        self.parameter("price", "float", rng.choice([0.1, 2, "2.50", 1e21]))
        self.parameter("flag", "boolean", rng.choice([True, False, "true", "False", 1, "0"]))
        self.parameter("row", "json", values.row(rng) if self.chance(0.9) else '{"id": 5, "name": "x", "tags": []}')
        self.parameter("rows", "json", values.rows(rng))
        names = Names().adding(
            text=["workflow_title", "word"],
            number=["price", "count"],
            bool=["flag"],
            list=["row.tags"],
            rows=["rows"],
            row=["row"],
            any=["row.extra", "workflow_run_summary.status", "workflow_run_outputs.keys() | list"],
        )
        blocks, names = self.sequence(names, rng.randint(2, 4), 0)
        blocks.append(self.request(names)[0])
        self.link(blocks)
        definition = self.definition
        definition |= {"version": 2 if self.is_linked else 1, "parameters": self.parameters, "blocks": blocks}
        if self.chance(0.3):
            last = self.request(names)[0] if self.chance(0.9) else self.terminate(names)[0]
            blocks.insert(rng.choice([0, len(blocks)]), last)
            definition["finally_block_label"] = last["label"]
        if self.chance(0.03):
            definition["retry_policy"] = {"retry_on": [{"status": rng.choice(["failed", "terminated"])}]}
        case = {"parameters": self.given, "http": self.scene.http} | ({"blocks": self.results} if self.results else {})
        return self.workflow | {"workflow_definition": definition}, case

    def parameter(self, key: str, kind: str, value: Any) -> None:
        parameter = {"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind}
        if self.chance(0.25):
            parameter["default_value"] = value
        else:
            self.given[key] = value
        self.parameters.append(parameter)

    def stored(self, key: str, set_up: SetUp, kind: str = "string") -> str:
        """Declare a parameter whose value is the id of something that `set_up` stores in Skyvern. Returns its key."""
        if key not in self.scene.setups:
            self.scene.setups[key] = set_up
            self.parameters.append({"parameter_type": "workflow", "key": key, "workflow_parameter_type": kind})
        return key

    def script(self, replies: list[Any]) -> str:
        """Have the model give these replies in turn. Returns the mark that its prompts must contain."""
        mark = f"Question {self.rng.getrandbits(48):012x}."
        self.scene.replies[mark] = replies
        return mark

    def context(self, source: str) -> list[str]:
        """Sometimes add a context parameter, and return its key in a list. The key is also the field that it reads."""
        key = self.rng.choice(["name", "id", "tags", "extra", "body", "status_code"][: 6 if "_" in source else 4])
        if self.chance(0.75) or any(parameter["key"] == key for parameter in self.parameters):
            return []
        self.parameters.append({"parameter_type": "context", "key": key, "source_parameter_key": source})
        return [key]

    def start(self, block_type: str, stem: str) -> Json:
        self.count += 1
        block: Json = {"block_type": block_type, "label": f"{stem}{self.count}"}
        if self.chance(0.5):
            block["continue_on_failure"] = True
        if self.chance(0.15):
            block["next_loop_on_failure"] = True
        self.blocks.append(block)
        return block

    def sequence(self, names: Names, length: int, depth: int) -> tuple[list[Json], Names]:
        """Generate blocks for `link` to join later. Until then a conditional's arms are under the key `arms`."""
        blocks = []
        for _ in range(length):
            makers = {self.request: 8.0, self.terminate: 0.15 + 0.2 * depth, self.code: 6.0 * self.has_code}
            makers |= {self.visit: 0.7 * self.has_code, self.wait: 0.1, **self.others}
            nesting = {self.for_loop: 5.0, self.while_loop: 1.2, self.conditional: 4.0 * self.is_linked}
            can_nest = depth < 2 and self.count < 5 if self.others else depth < 3 and self.count < 10
            self.depth = depth
            if can_nest and self.chance((0.3 if self.others else 0.5) - 0.1 * depth):
                block, names = self.rng.choices(list(nesting), list(nesting.values()))[0](names, depth + 1)
            else:
                block, names = self.rng.choices(list(makers), list(makers.values()))[0](names)
            blocks.append(block)
        return blocks, names

    def link(self, blocks: list[Json], then: str | None = None) -> None:
        """Joins the blocks in order, and lists each conditional's arms after it."""
        flat = []
        for block, following in zip(blocks, [*(block["label"] for block in blocks[1:]), then], strict=True):
            if following and self.is_linked:
                block["next_block_label"] = following
            flat.append(block)
            for arm in block.pop("arms", []):
                self.link(arm, following if self.chance(0.5) else None)
                flat += arm
        blocks[:] = flat

    def request(self, names: Names) -> tuple[Json, Names]:
        rng, block = self.rng, self.start("http_request", "call")
        label, method = block["label"], rng.choice(["GET", "POST", "POST", "POST", "POST", "PUT", "patch", "DELETE"])
        query = rng.choice(["", "", "?q={{ T | urlencode }}", "?q={{ T }}&n={{ N }}"])
        block |= {"method": method, "url": f"{{{{ api }}}}/{label}{names.fill(rng, query)}"}
        if method != "GET" or self.chance(0.1):
            body: Json = {key: names.template(rng) for key in "abc"[: rng.randint(0, 3)]}
            if self.chance(0.2):
                body[names.fill(rng, rng.choice(["k{{ T }}", "{{ N | json }}", "k"]))] = [1, None, names.template(rng)]
            block["body"] = body
        if self.chance(0.15):
            block["headers"] = {"X-Note": names.fill(rng, rng.choice(["{{ T }}", "n {{ N }}", "{{ A | json }}"]))}
        if self.chance(0.04):
            block["secret_response_paths"] = [rng.choice(["name", "rows.0.name"])]
        contexts = [parameter["key"] for parameter in self.parameters if parameter["parameter_type"] == "context"]
        if contexts and self.chance(0.7):
            block["parameter_keys"] = contexts
        answers = [self.answer() for _ in range(rng.choice([1, 1, 2, 3]))]
        self.scene.http[f"{method.upper()} /{label}"] = answers if len(answers) > 1 else answers[0]
        self.responses.append(label)
        result = rng.choice([f"{label}_output"] * 4 + [label, f"workflow_run_outputs.{label}"])
        body = rng.choice(["body", "body", "response_body"])
        other = rng.choice(["request_body", "name", "output", "error_type", "body"])
        return block, names.adding(
            row=[f"{result}.{body}"],
            rows=[f"{result}.body.rows"],
            number=[f"{result}.status_code"],
            bool=[f"{result}.status_code == 200", f"{result} is defined"],
            any=[f"{result}.{other}", *self.context(f"{label}_output")],
        )

    def answer(self) -> Json:
        if self.chance(0.02):
            return {"fails": "no answer"}
        status = self.rng.choice([200] * 20 + [201, 202, 400, 404, 500])
        return {"status": status, "body": values.body(self.rng), "headers": HEADERS}

    def terminate(self, names: Names) -> tuple[Json, Names]:
        block = self.start("terminate", "stop") | {"reason": "why " + names.template(self.rng)}
        return block, names.adding(any=[f"{block['label']}_output.reason"])

    def visit(self, names: Names) -> tuple[Json, Names]:
        block = self.start("goto_url", "open") | {"url": names.fill(self.rng, "{{ api }}/page?n={{ N }}")}
        return block, names.adding(any=[f"{block['label']}.{name}" for name in ("status", "output", "errors", "body")])

    def wait(self, names: Names) -> tuple[Json, Names]:
        block = self.start("wait", "pause") | {"wait_sec": 1}
        return block, names.adding(any=[f"{block['label']}_output"])

    def code(self, names: Names) -> tuple[Json, Names]:
        rng, block = self.rng, self.start("code", "calc")
        pool = snippets.EXPRESSIONS * 2 + snippets.MISTAKES
        code = re.sub(r"\?", lambda _: rng.choice(pool), rng.choice(snippets.PROGRAMS))
        inputs = {"ROWS": "rows", "ROW": "row", "TEXT": "word", "NUMBER": rng.choice(["count", "price"])}
        if self.responses and self.chance(0.5):
            output = f"{rng.choice(self.responses)}_output"
            inputs |= {"ROWS": f"{output}['body']['rows']", "ROW": f"{output}.get('body')"}
        keys = [re.split(r"\W", text)[0] for word, text in inputs.items() if re.search(rf"\b{word}\b", code)]
        block |= {"code": re.sub(r"\b(ROWS?|TEXT|NUMBER)\b", lambda word: inputs[word[0]], code)}
        block["parameter_keys"] = list(dict.fromkeys(keys))[self.chance(0.03) :]
        if "ErrorCode" in code:
            block["error_code_mapping"] = {"TOO_MANY": "There are too many."}
        result = rng.choice([f"{block['label']}_output"] * 3 + [block["label"]])
        found = [f"{result}.{rng.choice(['extra', 'more', 'output'])}", *self.context(f"{block['label']}_output")]
        return block, names.adding(row=[result], any=found)

    def for_loop(self, names: Names, depth: int) -> tuple[Json, Names]:
        rng, block = self.rng, self.start("for_loop", "each")
        contexts = []
        if self.chance(0.25):
            key = rng.choice(["rows"] * 6 + ["row", "word", *(f"{label}_output" for label in self.responses[-1:])])
            block[rng.choice(["loop_over_parameter_key", "loop_over_parameter_key", "loop_variable_reference"])] = key
            contexts = self.context(key) + self.context(key)
        else:
            block["loop_variable_reference"] = names.fill(rng, rng.choice(_LOOP_REFERENCES))
        if self.chance(0.7):
            block["complete_if_empty"] = True
        item = rng.choice(["current_value", "current_value", "current_item"])
        inside = names.adding(row=[item, item], list=[f"{item}.tags"], number=["current_index"], any=[item, *contexts])
        return self.with_body(block, names, inside, depth)

    def while_loop(self, names: Names, depth: int) -> tuple[Json, Names]:
        block = self.start("while_loop", "again")
        forms = ["current_index < 2", "current_index < count", "current_index == 0 or (current_index < 3 and B)"]
        block["condition"] = {"expression": "{{ " + names.fill(self.rng, self.rng.choice(forms)) + " }}"}
        return self.with_body(block, names, names.adding(number=["current_index"], any=["current_value"]), depth)

    def with_body(self, block: Json, outside: Names, inside: Names, depth: int) -> tuple[Json, Names]:
        label = block["label"]
        if self.chance(0.3):  # The first block's result, from the pass before.
            inside = inside.adding(any=[f"(call{self.count + 1}_output | default({{}})).status_code"])
        inside = inside.adding(any=[f"{label}.current_value if {label} is defined else 0"] * self.chance(0.2))
        block["loop_blocks"], after = self.sequence(inside, self.rng.randint(1, 3), depth)
        first = block["loop_blocks"][0]["label"]
        self.link(block["loop_blocks"])
        results = [
            f"{label}_output[0][0].{name}" for name in ("loop_value", "output_value.body", "output_parameter.key")
        ]
        results += [f"{label}_output | map('length') | list", f"{first}.current_value", f"{label}_output[0].body"]
        names = after if self.chance(0.2) else outside
        return block, names.adding(number=[f"{label}_output | length"], any=self.rng.sample(results, 2))

    def conditional(self, names: Names, depth: int) -> tuple[Json, Names]:
        rng, block = self.rng, self.start("conditional", "test")
        branches: list[Json] = [
            {"criteria": {"expression": names.fill(rng, rng.choice(_CONDITIONS))}} for _ in range(rng.randint(1, 2))
        ]
        if self.chance(0.93):
            branches.insert(len(branches) if self.chance(0.9) else 0, {"is_default": True})
        block |= {"branch_conditions": branches, "arms": []}
        after = names
        for branch in branches:
            if self.chance(0.85):
                arm, after = self.sequence(names, rng.choice([1, 1, 2]), depth)
                branch["next_block_label"] = arm[0]["label"]
                block["arms"].append(arm)
        fields = ["branch_index", "branch_taken", "next_block_label", "evaluations | map(attribute='result') | list"]
        return block, (after if self.chance(0.3) else names).adding(
            any=[f"{block['label']}_output.{rng.choice(fields)}"]
        )
