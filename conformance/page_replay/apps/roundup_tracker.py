"""Roundup, an issue tracker that the server draws, with its classic pages and 60 issues."""

import sys
from pathlib import Path
from wsgiref.simple_server import make_server

from roundup import init, instance, password
from roundup.cgi.wsgi_handler import RequestDispatcher

PORT, URL, FOLDER, PASSWORD = sys.argv[1:]
HOME = f"{FOLDER}/tracker"
THINGS = ["Printer", "Scanner", "Router", "Laptop", "Badge", "Phone", "Monitor", "Desk", "Heater", "Door"]
FAULTS = ["is slow", "is noisy", "is missing", "is broken", "needs a label", "needs moving"]

settings = {
    "tracker_web": f"{URL}/",
    "tracker_name": "Help desk",
    "rdbms_backend": "sqlite",
    "mail_domain": "desk.test",
    "mail_host": "127.0.0.1",
    "mail_debug": f"{FOLDER}/mail.log",  # Mail goes into this file, and to no server.
    "password_pbkdf2_default_rounds": "1000",
}
init.install(HOME, str(Path(sys.prefix, "share/roundup/templates/classic")), settings)
tracker = instance.open(HOME)
tracker.init(password.Password(PASSWORD, config=tracker.config))
database = tracker.open("admin")
database.tx_Source = "cli"
for name in ("ana", "ben", "cleo"):
    word = password.Password(PASSWORD, config=tracker.config)
    database.user.create(username=name, password=word, address=f"{name}@desk.test", roles="User")
for n in range(60):
    title = f"{THINGS[n % 10]} {FAULTS[n // 10]}"
    database.issue.create(title=title, priority=str(n % 3 + 3), status=str(n % 4 + 1), assignedto=str(n % 2 + 4))
database.commit()
database.close()
make_server("127.0.0.1", int(PORT), RequestDispatcher(HOME)).serve_forever()
