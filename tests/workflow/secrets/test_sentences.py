"""Secrets that a sentence gives, each beside the near misses that must stay."""

import pytest

from tests.support.secret_places import STRONG, WEAK, assert_left_alone, assert_masked


@pytest.mark.parametrize("secret", [STRONG, WEAK, "4711"])
@pytest.mark.parametrize(
    "template",
    [
        "Type '§' into the password field",
        'Enter "§" in the "Password" box and press Enter.',
        "Enter \u201c§\u201d into the portal's password input",
        "type § into the password field",
        "Put `§` in the field labeled Password.",
        "Type 'ann' in the username field and '§' in the password field",
        "Enter ann as the user and § as the password.",
        "Use § as the password",
        "use § for the passcode, then go on",
        "Key in § at the PIN prompt",
        "Paste the value '§' into the API token field",
        "Type '§' into the\nconfirm password field",
        "Type '§' into the Passwort field",
        "Fill in the password field with §.",
        "Fill the PIN with '§'",
        "Fill username with ann and password with §",
        "Type § when asked for a password",
        "Type the password § and press Enter",
        "Enter the following into the password field: §",
        "Type '§' into input#password",
        "'§' is my password",
        "Gib '§' in das Passwortfeld ein",
        "Set the password to '§'",
        "In the password field, type §",
        "Click the password field and enter '§'",
        "When asked for the PIN, enter § and go on",
        "For the password use §",
        "Log in with user ann and password §",
        "Sign in as ann@mail.example with the password §, then open Orders",
        "username 'ann', password '§'",
        "machine portal.example login ann password §",
        "Enter the password '§' and submit",
        "Use the password § to log in",
        "My password is §.",
        "The password for the portal is '§'",
        "Password (portal): §",
        "Passwort: §",
        "密码\uff1a§",
    ],
)
def test_a_sentence_that_gives_a_secret(template, secret):
    assert_masked(template, secret)


@pytest.mark.parametrize(
    "template",
    [
        "Log in as ann / §",
        "Sign in to the portal with ann and §.",
        "Authenticate with ann and §",
        "Login: ann:§",
        "The password for ann is §",
        "Das Passwort lautet §",
        "Password field: §",
        "Password - §",
    ],
)
def test_a_sentence_that_only_hints_at_one(template):
    assert_masked(template, STRONG)


@pytest.mark.parametrize("secret", ["correct horse battery", "it's me", "a b, c."])
def test_a_secret_in_quotes_may_be_several_words(secret):
    assert_masked("Type '§' into the password field", secret)


@pytest.mark.parametrize(
    "text",
    [
        "Type 'shoes' into the search field",
        "Type '{{ login.password }}' into the password field",
        "Type {{ password }} into the password field, and {{pin}} into the PIN field",
        "Enter portal_password into the password field",
        "Type it into the password field. Enter the password into the password field.",
        "Enter your credentials in the password field, typing slowly in the password box",
        "Click 'Show' in the password field, and press 'Enter' in the password box",
        "Enter 'ann@mail.example' in the password reset form",
        "Type 'first pet' into the password hint field",
        "Type 'ann' into the field above the password field",
        "Type 'ann' in the username and password fields are shown",
        "Log in with the username and password provided.",
        "Log in with your email address and password when asked",
        "Log in using username and password from the vault",
        "Log in as ann with OAuth2, or sign in with Google and Office365",
        "Log in with https://portal2.example/login",
        "In the password field, type the stored password. For the token use whatever is there.",
        "Fill in the password field with {{ password }}. Set the password to something new.",
        "Terminate if the password is rejected. My password is expired.",
        "Use the password 'Reset' link",
        "Use 'Forgot password' to reset the password.",
        "Pin the tab, then type 2024 into the shipping field",
        "Paste output into the token field, and enter the password again.",
        "Use Bitwarden for the password",
        "Password (last changed): 2024-01-05",
        "The token for this step is step_2",
    ],
)
def test_a_sentence_that_gives_none(text):
    assert_left_alone(text)
