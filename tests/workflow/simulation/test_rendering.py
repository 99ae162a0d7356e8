"""Templates render with unknown values in them, and stop at limits."""

import random

import jinja2
import pytest

from workflow_copilot.workflow.format.schema import Style
from workflow_copilot.workflow.model import templates
from workflow_copilot.workflow.simulation.rendering import render
from workflow_copilot.workflow.simulation.steps import LimitReached
from workflow_copilot.workflow.simulation.unknown import Unknown, matches

VALUES = {
    "n": 1.0,
    "s": "é {{ n }}\n",
    "gone": Unknown("it was not given"),
    "key": Unknown("it is a secret", is_secret=True),
    "o": {"a": None, "items": [1], "o": {"a": [True, {"b": 2}]}, "gone": Unknown("it was cut", may_be_missing=True)},
}


def rendered(template):
    return render("f", template, lambda names: {name: VALUES[name] for name in names if name in VALUES}, Style.REQUEST)


def test_a_template_of_lookups_gives_the_same_whether_or_not_it_is_compiled():
    def facts(one):
        return one.text.replace(statement, ""), one.error, one.may_fail, one.unknown_names, one.empty_names

    rng, statement = random.Random(0), "{% if false %}{% endif %}"
    for _ in range(300):
        paths = [".".join(rng.choices([*VALUES, "o", "o", "a", "items", "range"], k=rng.randint(1, 3))) for _ in "ab"]
        tags = [rng.choice(["{{ ? }}", "{{?}}", "{{ ? | json }}"]).replace("?", path) for path in paths]
        template = "".join(rng.sample([*tags, *tags, "a ", "}", "{ ", "\n", "\r", "\r\n"], rng.randint(1, 3)))
        if "items | json" not in template and "range | json" not in template:  # These write an address in memory.
            assert facts(rendered(template)) == facts(rendered(statement + template))


@pytest.mark.parametrize(
    ("template", "could_be", "could_not_be"),
    [
        ("Bearer {{ key }}", "Bearer x", "Basic x"),
        ("{{ n }}/{{ gone | upper }}/{{ n + 1 }}", "1.0/X/2.0", "1.0/X/3.0"),
        ("{{ {'a': n, 'b': gone} | json }}", {"a": 1, "b": [2]}, {"a": 2, "b": [2]}),
    ],
)
def test_what_is_known_around_an_unknown_value_stays_known(template, could_be, could_not_be):
    value = rendered(template).value
    assert (matches(could_be, value), matches(could_not_be, value)) == (None, False)


@pytest.mark.parametrize(
    "template",
    [
        "{% if gone %}a{% else %}b{% endif %}",
        "{% for x in gone %}a{% endfor %}",
        "{% set x = gone ~ 'a' %}{{ x | length }}",
        "{% set x %}{{ gone }}{% endset %}{{ x | length }}",
        "{% set x %}{{ gone }}{% endset %}{{ x }}{{ x | length }}",
        "{% macro m() %}{{ gone }}{% endmacro %}{{ m() | tojson | length }}",
        "{{ gone == 1 }}",
        "{{ 1 in [gone] }}",
        "{{ [gone, n] | join(',') }}",
        "{{ [gone] | select('none') | list | length }}",
        "{{ o.gone is defined }}",
        "{{ o.gone | default('x') }}",
        "{{ gone | tojson | length }}",
        "{{ gone | tojson == '1' }}",
        "{{ o | string | length }}",
        "{{ [1, 2] | random }}",
    ],
)
def test_whatever_depends_on_an_unknown_value_is_unknown(template):
    value = rendered(template).value
    assert isinstance(value, Unknown)
    assert not any(character.isdigit() for piece in value.pieces for character in piece)


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{{ 9 ** (9 ** 9) }}", "bits in a number"),
        ("{% for x in range(99999) %}{{ s * 99 }}{% endfor %}", "characters"),
    ],
)
def test_a_template_stops_at_a_limit(template, limit):
    with pytest.raises(LimitReached, match=limit):
        rendered(template)


def test_a_missing_value_under_tojson_is_named():
    assert "no attribute 'rows'" in rendered("{{ o.rows | tojson }}").error


@pytest.mark.parametrize(
    "template",
    [
        "{% for x in o.o.a if x %}{{ x }}{% else %}{{ s }}{% endfor %}",
        "{% if not n %}{{ 1 }}{% elif s %}{{ n + 1 }}{% else %}{{ 3 }}{% endif %}",
        "{% macro m(a=1) %}{{ a }}{{ caller() }}{% endmacro %}{% call m() %}{{ n }}{% endcall %}",
        "{% with a = n %}{% filter upper %}{{ s }}{% endfilter %}{% set b %}{{ a }}{% endset %}{{ b }}{% endwith %}",
        "{% block b %}{{ o['items'][0] }}{% endblock %}{% autoescape false %}{{ o.o.a }}{% endautoescape %}",
    ],
)
def test_rendering_agrees_with_jinja_and_leaves_the_shared_tree_as_it_was(template):
    parsed = templates.parse(template)
    assert rendered(template).text == jinja2.Template(template).render(VALUES)
    assert templates.parse(template) is parsed
    assert parsed.tree == jinja2.Environment().parse(template)
    assert parsed.all_nodes == list(parsed.tree.find_all(jinja2.nodes.Node))


def test_a_syntax_error_is_reported_in_one_line():
    assert rendered("{{ n n }}").error == "TemplateSyntaxError: expected token 'end of print statement', got 'n'"
