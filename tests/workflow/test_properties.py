"""What must hold for any input, tried on generated ones."""

import contextlib
import json
import re
from collections import Counter

import jinja2
import jinja2.meta
import pytest
import yaml

from tests.support import generate
from tests.support.generate import seeds
from workflow_copilot.workflow import (
    EdgeKind,
    EditError,
    RepairMode,
    Source,
    SourceError,
    apply_edits,
    check,
    convert,
    export,
    load,
    parse_edits,
    repair,
    split_bundle,
)
from workflow_copilot.workflow.document.splice import dump, rewrite
from workflow_copilot.workflow.document.tree import editable_copy, same
from workflow_copilot.workflow.model import templates


class SkyvernLoader(yaml.SafeLoader):
    """PyYAML's own reader, with dates left as text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [resolver for resolver in resolvers if not resolver[0].endswith("timestamp")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def shared(rng):
    """Data in which some parts occur twice, so that they are written with anchors."""
    data = {key: generate.value(rng) for key in "abcd"}
    for key in "efg"[: rng.randrange(4)]:
        data[key] = [rng.choice(generate.containers(data[rng.choice("abcd")]) or [1])]
    return data


def test_whatever_the_reader_accepts_pyyaml_reads_alike():
    accepted = 0
    for rng in seeds(250):
        text = generate.garbled(rng, generate.written(rng, shared(rng)))
        try:
            source = Source(text)
        except SourceError:
            continue
        if not source.is_json:
            accepted += 1
            assert same(source.root, yaml.load(text, SkyvernLoader)), text
    assert accepted > 30


def test_dumped_data_reads_back():
    for rng in seeds(200):
        data = shared(rng)
        assert same(yaml.load(dump(data), SkyvernLoader), data)


def change(rng, data):
    target = rng.choice(generate.containers(data))
    keys, roll = list(target) if isinstance(target, dict) else list(range(len(target))), rng.random()
    if keys and roll < 0.35:
        target[rng.choice(keys)] = generate.value(rng, 2)
    elif keys and roll < 0.55:
        del target[rng.choice(keys)]
    elif isinstance(target, dict):
        target[rng.choice(generate.AWKWARD)] = generate.value(rng, 2)
    elif keys and roll < 0.8:
        item = target.pop(rng.choice(keys))
        other = rng.choice([other for other in generate.containers(data) if isinstance(other, list)])
        other.insert(rng.randint(0, len(other)), item)
    else:
        target.insert(rng.randint(0, len(target)), generate.value(rng, 2))


def test_the_splicer_writes_any_change_and_nothing_else():
    for rng in seeds(200):
        text = generate.written(rng, shared(rng))
        source = Source(text)
        data = editable_copy(source.root)
        assert rewrite(source, data)[0].text == source.text
        for _ in range(rng.randint(1, 3)):
            change(rng, data)
        result, _ = rewrite(source, data)
        if source.is_json:
            assert same(json.loads(result.text), data), text
        else:
            assert same(yaml.load(result.text, SkyvernLoader), data), text
        assert result.bom == source.bom
        assert "\r\n" not in text or not re.search(r"(?<!\r)\n", result.text), text


def test_changing_a_scalar_keeps_every_comment():
    for rng in seeds(200):
        source = Source(generate.written(rng, shared(rng)))
        data = editable_copy(source.root)
        slots = [
            (c, k)
            for c in generate.containers(data)
            if isinstance(c, dict)
            for k in c
            if not isinstance(c[k], (dict, list))
        ]
        for container, key in rng.sample(slots, min(2, len(slots))):
            container[key] = generate.value(rng, 1)
        assert re.findall(r"# note\d", rewrite(source, data)[0].text) == re.findall(r"# note\d", source.text), (
            source.text
        )


def test_edits_keep_a_valid_workflow_valid():
    applied = 0
    for rng in seeds(200):
        data = generate.sound(rng)
        text = generate.written(rng, data)
        edits = [generate.edit(rng, data, number) for number in range(rng.choice([1, 1, 2, 4]))]
        try:
            edited = apply_edits(text, parse_edits(edits))
        except EditError as error:
            assert "cannot be written" not in error.message, (text, edits)
            continue
        applied += 1
        assert {error.rule for error in check(edited).errors} <= {"no-blocks"}, (text, edits)
        assert Source(edited).is_json == Source(text).is_json
    assert applied > 70


def runs(text, without=()):
    """For the top level and each loop, every sequence of blocks that a run can take."""
    nodes = {node.label: node for node in convert(text, RepairMode.NONE).blocks if not node.is_finally}
    targets = {edge.target for node in nodes.values() for edge in node.edges}
    todo = [(label, (node.parent_label,)) for label, node in nodes.items() if label not in targets]
    found = set()
    while todo:
        label, path = todo.pop()
        if not label:
            found.add(path)
            continue
        following = [edge.target for edge in nodes[label].edges if edge.kind is not EdgeKind.MERGE] or [""]
        todo += [(target, path if label in without else (*path, label)) for target in following]
    return {path for path in found if len(path) > 1 and path[0] not in without}


def test_adding_moving_or_removing_a_block_leaves_the_order_of_the_others():
    applied = Counter()
    for rng in seeds(200):
        data = generate.sound(rng)
        text, edit = json.dumps(data), generate.edit(rng, data, 0)
        subject = edit.get("block") or next(
            (b for b in generate.blocks_in(data) if b["label"] == edit.get("label")), {}
        )
        if edit["op"] in ("add_block", "move_block", "remove_block") and (
            "block" in edit or "branch_conditions" not in subject
        ):
            touched = {item["label"] for item in generate.blocks_in(subject)}
            with contextlib.suppress(EditError):
                assert runs(apply_edits(text, parse_edits([edit])), touched) == runs(text, touched), (text, edit)
                applied[edit["op"]] += 1
    assert min(applied[op] for op in ("add_block", "move_block", "remove_block")) >= 5, applied


def test_safe_repair_of_one_slip_gives_back_the_run_that_was_meant():
    repaired = 0
    for rng in seeds(200):
        data = generate.sound(rng)
        meant = runs(json.dumps(data))
        links = [item for item in generate.containers(data) if isinstance(item, dict) and "next_block_label" in item]
        if links:
            link = rng.choice(links)
            label = link.pop("next_block_label")
            link |= rng.choice([{}, {"next_block_label": label[1:]}, {"next_block_label": label.upper()}])
            result = repair(json.dumps(data))
            if result.repairs and result.valid:
                repaired += 1
                assert runs(result.text) == meant, (json.dumps(data), result.repairs)
    assert repaired > 60


def test_edits_of_a_broken_workflow_are_applied_or_refused():
    applied = 0
    for rng in seeds(200):
        data = generate.miswired(rng)
        edits = parse_edits([generate.edit(rng, data, number) for number in range(3)])
        for _ in range(rng.randrange(3)):
            change(rng, data)
        with contextlib.suppress(EditError):
            load(apply_edits(generate.written(rng, data), edits))
            applied += 1
    assert applied > 20


@pytest.mark.parametrize("mode", RepairMode)
def test_a_valid_workflow_is_left_alone(mode):
    for rng in seeds(40):
        text = generate.written(rng, generate.sound(rng))
        result = repair(text, mode)
        assert (result.text, result.repairs, result.input_valid) == (text, (), True)


def test_best_effort_makes_any_wiring_runnable_and_safe_repair_never_guesses():
    for rng in seeds(200):
        data = generate.miswired(rng)
        text = generate.written(rng, data)
        safe, best = repair(text), convert(text, RepairMode.BEST_EFFORT)
        assert best.valid, text
        assert len(best.blocks) == len(generate.blocks_in(data))
        assert not any(item.guessed for item in safe.repairs)
        assert any(item.guessed for item in best.repairs) == (not safe.valid), text
        assert repair(safe.text).repairs == (), text


def assert_repair_settles(text, mode, whole):
    result = convert(text, mode, whole=whole)
    assert (result.text != text) == bool(result.repairs), text
    assert result.valid == check(result.text, whole=whole).valid == (result.definition is not None), text
    assert result.input_valid == check(text, whole=whole).valid, text
    assert repair(result.text, mode, whole=whole).text == result.text, text
    assert all(
        d.message.isprintable() and 1 <= d.line <= len(re.split(r"\r\n?|\n", text)) for d in result.diagnostics
    ), text
    json.dumps(result.definition, allow_nan=False)
    return result


def test_any_text_gives_diagnostics_and_repair_does_nothing_the_second_time():
    for rng in seeds(250):
        data = generate.sound(rng)
        text = generate.garbled(rng, generate.written(rng, data if rng.random() < 0.8 else data["workflow_definition"]))
        assert_repair_settles(text, rng.choice(list(RepairMode)), whole=rng.random() < 0.5)
        parts = split_bundle(text)
        assert parts and all(text[part.start : part.end] == part.text for part in parts)


def test_any_value_in_any_field_gives_diagnostics_and_what_is_valid_exports():
    exported = 0
    for rng in seeds(250):
        # A value of the wrong type nearly always leaves an error, and so never reaches the export.
        data = rng.choice([generate.mistyped, generate.oddly_valued])(rng)
        result = assert_repair_settles(generate.written(rng, data), RepairMode.BEST_EFFORT, whole=False)
        if result.definition:
            assert check(export(result.definition), whole=True).valid, result.text
            exported += 1
    assert exported > 60


def test_repairing_a_slip_changes_no_other_value():
    repaired = 0
    for rng in seeds(200):
        data = generate.sound(rng) | {"model": shared(rng), "description": "SLIP"}
        text = generate.written(rng, data)
        data["description"] = rng.choice(["Step 1: go", "{{ current_date }} at noon", "@ana"])
        result = repair(text.replace(": SLIP", f": {data['description']}"))
        if result.repairs and ": SLIP" in text:
            repaired += 1
            assert same(load(result.text), data), text
    assert repaired > 60


TEMPLATE_PIECES = [
    "{{ ", " }}", "{{ a }}", "{% if a %}", "{% elif b %}", "{% else %}", "{% endif %}", "{% for x in a %}",
    "{% endfor %}", "a", "b.c", "x", "[0]", "['k']", ".d", " | upper", "|default('}}')", " | nope", "(", ")", "()",
    ",", " and ", " or ", " not ", " in ", " is defined", " is ", " if ", " else ", " == ", " > ", "-", "+", "~",
    " % ", "*", "/", "'s'", "'", "1", "01", "1.5", "true", "{", "}", "%", "{#", "#}", "{%- ", " -%}", "=", " ", "\n",
    "é", "loop", "{% raw %}", "{% endraw %}",
]  # fmt: skip


def test_the_quick_template_check_agrees_with_jinja():
    environment, valid = jinja2.Environment(), 0
    for rng in seeds(4000):
        inner = "".join(rng.choices(TEMPLATE_PIECES[9:], k=rng.randrange(4)))
        text = (
            rng.choice(
                ["{{ a%s }}", "{{%s}}", "{%% if b%s %%}{%% endif %%}", "{%% for x in a%s %%}{{ x }}{%% endfor %%}"]
            )
            % inner
        )
        text += "".join(rng.choices(TEMPLATE_PIECES, k=rng.randrange(3)))
        try:
            tree = environment.parse(text)
        except jinja2.TemplateSyntaxError:
            assert templates.syntax_error(text), text
            continue
        if not templates.syntax_error(text):
            with contextlib.suppress(jinja2.TemplateAssertionError):
                names = {node.name for node in tree.find_all(jinja2.nodes.Name)}
                found = {reference.name for reference in templates.references(text)}
                undeclared = jinja2.meta.find_undeclared_variables(tree) - templates.KEYWORDS - {"loop"}
                if "is" not in names:  # Jinja lets a variable have this name, but no key can.
                    assert undeclared <= found <= names, text
                    valid += 1
    assert valid > 500
