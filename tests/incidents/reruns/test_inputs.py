import json

import pytest

from tests.support.repeats import findings, held
from tests.support.replay import API, get, parameter, requested, workflow
from tests.support.runs import run_of

LOST, UNFIT = ["INPUTS_LOST"], ["INPUTS_DO_NOT_FIT"]


def text(*parameters):
    return workflow(get("check", "/status"), parameters=parameters)


def run(**inputs):
    return run_of(requested("check", "GET", f"{API}/status", status=503), inputs_json=json.dumps(inputs))


@pytest.mark.parametrize(
    "value",
    ["*****", "***", "****1234", "Bearer *****", "__MASKED_redacted__", "placeholder_aB3x_password", "[REDACTED]"],
)
def test_a_mask_at_any_depth_holds_for_good(value):
    for given in (value, {"rows": [{"key": value}]}, json.dumps({"key": value})):
        assert held(run(data=given), text(parameter("data"))) == LOST
    assert findings(run(data=value), text(parameter("data"))).rerun.holds[0].final


@pytest.mark.parametrize(
    "value", ["* * * * *", "***Note*** this", "*" * 40 + "\nTotal", "placeholder_image", "cred_12"]
)
def test_what_only_looks_like_a_mask_does_not_hold(value):
    assert held(run(data=value), text(parameter("data"))) == []


def test_inputs_that_were_dropped_from_the_record_hold_for_good():
    cut = run()
    cut.inputs_json, cut.shortened = "", True
    assert held(cut, text(parameter("month", default_value="May"))) == [*LOST, "INCOMPLETE_RECORD"]


def test_inputs_must_fit_the_published_version():
    month = parameter("month")
    assert held(run(month="May"), text(month), text()) == UNFIT
    assert held(run(month="May"), text(month), text(month, parameter("year"))) == UNFIT
    assert held(run(month="May"), text(month), text(parameter("month", "integer"))) == UNFIT
    assert held(run(month="May"), text(month), text(month, parameter("year", default_value="2026"))) == []
    assert held(run(month="May"), text(month), text(month, parameter("login", "credential_id"))) == []


def test_a_default_that_has_changed_holds_only_the_runs_that_had_it():
    old, new = (text(parameter("site", default_value=site)) for site in ("old", "new"))
    assert held(run(site="old"), old, new) == held(run(), old, new) == UNFIT
    assert (
        held(run(site="own"), old, new) == held(run(site="old"), old, old) == held(run(site="old"), old, text()) == []
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("X-Amz-Date=20200101T000000Z&X-Amz-Expires=3600&X-Amz-Signature=a", UNFIT),
        ("X-Amz-Date=29990101T000000Z&X-Amz-Expires=3600&X-Amz-Signature=a", []),
        ("se=2020-01-01T00%3A00%3A00Z&sig=a", UNFIT),
        ("Expires=1600000000&Signature=a", UNFIT),
        ("expires=1600000000", []),
        ("sig=a&expiry=soon", []),
    ],
)
def test_a_signed_link_that_has_expired_holds(query, expected):
    assert held(run(file=f"https://files.example/a.csv?{query}"), text(parameter("file", "file_url"))) == expected


def test_the_inputs_are_shown_without_secrets():
    given = run(month="May", password="Tr0ub4dor-sample")
    shown = json.loads(findings(given, text(parameter("month"), parameter("password"))).rerun.inputs_json)
    assert shown == {"month": "May", "password": "__MASKED_redacted__"}
