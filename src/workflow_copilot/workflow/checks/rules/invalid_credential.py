from collections.abc import Iterator

from ...diagnostics import Severity
from ...model.analysis import Analysis, Finding
from ...model.parts import Parameter
from ..rule import rule


@rule("invalid-credential", Severity.ERROR)
def invalid_credential(workflow: Analysis) -> Iterator[Finding]:
    """A credential or Bitwarden parameter has fields that do not go together."""
    for parameter in workflow.parameters:
        for field, fault in _faults(parameter):
            yield Finding(parameter, (field,), f"{parameter} {fault}")


def _faults(parameter: Parameter) -> Iterator[tuple[str, str]]:
    get = parameter.data.get
    if parameter.type == "bitwarden_login_credential" and not get("bitwarden_item_id"):
        if not get("bitwarden_collection_id"):
            yield "bitwarden_item_id", "needs a bitwarden_item_id or a bitwarden_collection_id"
        elif not get("url_parameter_key"):
            yield (
                "url_parameter_key",
                "needs a url_parameter_key to find a login in its collection, or a bitwarden_item_id",
            )
    if parameter.type != "credential":
        return
    pool, fallbacks = get("credential_ids"), get("fallback_credential_ids")
    if pool is None and isinstance(fallbacks, list):
        fallbacks = [other for other in fallbacks if other != get("credential_id")]
    if pool == []:
        yield "credential_ids", "has an empty credential_ids; list at least one, or remove the field"
    if pool and fallbacks:
        yield "fallback_credential_ids", "cannot have both credential_ids and fallback_credential_ids"
    if pool and parameter.text("selection_strategy") not in ("", "round_robin", "random"):
        yield "selection_strategy", 'has an unknown selection_strategy; use "round_robin" or "random"'
    if get("fallback_trigger") is not None and not fallbacks:
        yield "fallback_trigger", "has a fallback_trigger, but no other credential in fallback_credential_ids"
