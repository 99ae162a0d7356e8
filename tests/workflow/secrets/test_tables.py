"""Secrets in tables and cookie files, and the names that mark a column or a key as secret."""

import json

import pytest

from tests.support.secret_places import STRONG, WEAK, assert_left_alone, assert_masked
from tests.support.sketch import block, workflow
from workflow_copilot.runs.redaction import RunRedactor
from workflow_copilot.v1.activity_pb2 import Run
from workflow_copilot.workflow.secrets.in_workflow import Secrets
from workflow_copilot.workflow.secrets.names import names_a_secret
from workflow_copilot.workflow.secrets.redact import PASTED, REDACTED, redact_message


@pytest.mark.parametrize("secret", [STRONG, WEAK])
@pytest.mark.parametrize(
    "template",
    [
        "Benutzer;Passwort\nann;§\n",
        "user,Password (portal),note\nann,§,hello\n",
        "user\tMot de passe\r\nann\t§\r\n",
        "Usuario,Contraseña *\nann,§",
        "Имя;Пароль\nann;§",
        "Benutzer:Passwort\nann:§\n",
        "'Benutzer';'Passwort'\n'ann';'§'\n",
        "Benutzer;Passwort;Preis, netto, EUR, je Stück\nann;§;1,5\n",
        "Export;2024;\nKunde;Passwort;Ort\nann;§;Bonn\n",
        "Uporabnik;Geslo\nann;§",
        "user,password,note\nann,§\nbob,§,paid late,once again\n",
        "name,password\nSmith,§\n\n,\nJones,§\n",
        "user,password\nann\nbob,§\n",
        'user,note,password\nann,"two\nlines, too","§"\n',
        "Our users,,\nExported,2024-01-05,\nuser,password,city\nann,§,Bonn",
        "Use these logins: user,password\nann,§\n\nThanks, friend",
        "Please add these.\nuser, password\nann, §\n",
        "| User | **Password** |\n|:--|--:|\n| ann | § |\n| bob | `§` |\n\n| City | Land |\n|--|--|\n| Bonn | NRW |",
        "User | PIN (card)\n--- | ---\nann | §",
        "+------+-----+\n| host | pwd |\n+------+-----+\n| db | § |\n+------+-----+",
        "usuario,clave\n\nann,§,un día más",
        "<table><tr><th>User</th><th><b>Password</b></th></tr>\n<tr><td>ann</td><td> § </td></tr></table>",
        "user    password\nann     §\n",
        "user,password\nann,§\n\nname,city\nZoë,Köln\n",
        "user,password\nann,§\n\npassword,user\n§,bob\n",
        "user,password,note\nann,§,still uses § there\n",
        ".portal.example\tTRUE\t/\tFALSE\t1893456000\tsid\t§\n",
        "# Netscape HTTP Cookie File\n#HttpOnly_portal.example  FALSE  /app  TRUE  0  sid  §",
    ],
)
def test_a_column_of_secrets(template, secret):
    assert redact_message(template.replace("§", secret)) == template.replace("§", PASTED)


@pytest.mark.parametrize(
    "template",
    [
        "name,email,password\nann,§\n",
        "name,password\nSmith,§\n",
        "user;Passwort Portal\nann;§",
        "user,ann\npassword,§\nhost,db1.example",
        "Password\n§\n",
        "| Setting | Value |\n|---|---|\n| Kennwort | § |\n| Region | europe-west1 |",
    ],
)
def test_a_cell_that_is_a_secret_by_its_looks_too(template):
    assert_masked(template, STRONG)


@pytest.mark.parametrize("delimiter", ";,\t|")
@pytest.mark.parametrize(
    "heading",
    [
        "Hasło", "ŞİFRE", "Contrasen\u0303a", "Contraseña temporal", "Passwort neu", "Mots de passe", "Wachtwoorden",
        "PW", "Login PW", "Pswd", "Passw.", "MdP", "PIN-Code", "Access code", "API-Schlüssel", "Лозинка", "口令",
    ],
)  # fmt: skip
def test_a_heading_as_people_write_it(heading, delimiter):
    header = f"Filiale{delimiter}{heading}\nNord{delimiter}"
    assert redact_message(header + WEAK) == header + PASTED


def test_an_unquoted_delimiter_does_not_move_a_password_out_of_sight():
    assert WEAK not in redact_message(f"name,password\nSmith, Ann,{WEAK}\n")


@pytest.mark.parametrize(
    "text",
    [
        "user,password hint,Password (last changed),password_url\nann,pet,2024-01-05T10:00Z,https://a.example/1",
        "test,pass,fail\nlogin,1200,3\nsearch,passed,0",
        "id,subject,state\n1,Reset password,open\n2,Printer-HP2,open\n3,Invoice,closed",
        "| Field | Type |\n|---|---|\n| password | string |\n| address | address_line2 |",
        "Enter the username, password\nthen click, submit",
        "user,password\nann,{{ password }}\nbob,\ncy,n/a",
        "model,tokens,Token (count)\nsmall,12000,4000",
        "Produto;Resenha\nCafé;Excelente",
        "name,parole,credential\nann,granted,nurse",
        "Winkel;Gesloten\nNoord;zondag",
        "connect(user, password,\n    host, port)",
        "def login(self, user,\n        password, realm,\n        proxy, timeout):",
        "<table><tr><td>Password</td><td><input></td></tr><tr><td>Language</td><td>German</td></tr></table>",
        "TRUE\t/\tis a path, and FALSE is not",
    ],
)
def test_a_table_without_secrets(text):
    assert_left_alone(text)


@pytest.mark.parametrize(
    "name",
    [
        "Passwort", "Password (portal)", "password [prod]", "Password*", "Password for the portal", "user[password]",
        "db_wachtwoord", "mot_de_passe", "HASŁO", "パスワード", "API key - live", "password_prod", "Password #2",
    ],
)  # fmt: skip
def test_a_key_in_another_language_or_with_a_note(name):
    assert names_a_secret(name)
    assert redact_message(json.dumps({name: STRONG}, ensure_ascii=False)).count(PASTED) == 1
    assert WEAK not in Secrets(workflow(block("post", "http_request", body={name: WEAK}))).masked


@pytest.mark.parametrize("name", ["Password (hint)", "Pass (2024)", "Pass / Fail", "resenha", "Passwort vergessen?"])
def test_a_key_that_only_resembles_one(name):
    assert not names_a_secret(name)


def test_tables_and_cookies_in_json():
    cookies = [{"domain": ".portal.example", "httpOnly": True, "name": "sid", "value": STRONG}]
    assert STRONG not in redact_message(json.dumps(cookies))
    values = RunRedactor(Run()).data([["user", "Password"], ["ann", WEAK]])
    assert values == [["user", "Password"], ["ann", REDACTED]]
