"""`make panel`: runs the chat panel, the service and Envoy on loopback, with a scratch database.

With no key, a `script` plays the model, and a stand-in for Skyvern has an `account` whose `runs` are made up. All else
that the `page` shows is computed by the real `service`.
"""

from scripts.panel.page import EXAMPLES, add_page

__all__ = ["EXAMPLES", "add_page"]
