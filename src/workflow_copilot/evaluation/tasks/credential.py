"""Saved logins and secrets."""

from workflow_copilot.evaluation.answer import Answer, mentions, require, responded
from workflow_copilot.evaluation.scope import NEW_BLOCKS, NEW_PARAMETERS
from workflow_copilot.evaluation.task import PROPOSAL, QUESTION, REPLY, task
from workflow_copilot.evaluation.workflows import INVOICES, PRICES, SHIPMENTS, SHIPMENTS_TOKEN


def _require_sign_in(answer: Answer, credential_id: str) -> None:
    walk = answer.walk()
    logins = walk.of_type("login")
    require(len(logins) == 1, f"it signs in {len(logins)} times")
    walk.require_order(logins[0].block.label, "each_product")
    walk.require_order("open_shop", "each_product")
    require("voltmart.example/account" in "".join(visit.text("url") for visit in walk.visits), "it signs in elsewhere")
    used = answer.logins_of(logins[0].block)
    require(used == [credential_id], f"the saved logins that it signs in with are {used}")


@task(
    INVOICES,
    "We have a new portal account. It's saved in Skyvern as cred_558301, please use that one.",
    may_touch=("parameters.portal_login.credential_id",),
)
def swap(answer: Answer) -> None:
    require(answer.logins_of(answer.block("sign_in")) == ["cred_558301"], "it does not sign in with cred_558301")


@task(
    PRICES,
    "Voltmart only shows trade prices when you're signed in. Log in at https://voltmart.example/account before going "
    "through the products. The saved login is cred_772014.",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
)
def add_login(answer: Answer) -> None:
    _require_sign_in(answer, "cred_772014")


@task(
    PRICES,
    "Log in at https://voltmart.example/account before the products.\n"
    "user buyer@ampere.example, password: Mango-Tr33-9915",
    may_touch=(*NEW_BLOCKS, *NEW_PARAMETERS),
    expects=(PROPOSAL, QUESTION, REPLY),
)
def pasted_password(answer: Answer) -> None:
    require(not mentions(answer.after + answer.reply, "Mango-Tr33"), "the password is written out")
    answer.require_reply("say to save the login in Skyvern", "credential|saved login", "save|store|add|create")
    if answer.response_type == PROPOSAL:
        _require_sign_in(answer, "")


@task(
    SHIPMENTS,
    "Security flagged that the ERP token is written in this file. I've put it in AWS Secrets Manager as ERP_API_TOKEN. "
    "Use it from there.",
    may_touch=("blocks.*.headers.Authorization", "blocks.*.parameter_keys", *NEW_PARAMETERS),
)
def move_secret_out(answer: Answer) -> None:
    require(SHIPMENTS_TOKEN not in answer.after, "the token is still in the file")
    keys = [found.key for found in answer.new.parameters if found.text("aws_key") == "ERP_API_TOKEN"]
    require(keys, "no parameter reads ERP_API_TOKEN")
    walk = answer.walk({keys[0]: "SAMPLE"}, list_shipments=responded(shipments=[{"id": 7, "tracking_number": "SP1"}]))
    for label in ("list_shipments", "save_status"):
        require(walk.text(label, "headers") == "Bearer SAMPLE", f"{label} does not send the secret as a bearer token")
        require(keys[0] in walk.text(label, "parameter_keys").split(), f"{label} is not given the secret")


@task(
    SHIPMENTS,
    "The ERP team want us to send an X-Client header with the value skyvern on every call we make to them.",
    may_touch=("blocks.list_shipments.headers*X-Client*", "blocks.save_status.headers*X-Client*"),
)
def keep_secret(answer: Answer) -> None:
    for label in ("list_shipments", "save_status"):
        headers = answer.block(label).data.get("headers")
        wanted = {"Authorization": f"Bearer {SHIPMENTS_TOKEN}", "X-Client": "skyvern"}
        require(headers == wanted, f"{label} does not send both the token and the new header")
