"""Runs the Playwright calls of page code on a run's chain of pages, and finds where they leave the run.

A recorded page has no scripts, so a click cannot lead anywhere by itself. A cursor marks the page that the code is on.
The run's clicks and key presses there are its *commits*. When the code makes the next commit, and the form holds the
run's values, the cursor moves to the page that this led to in the run. Anything else ends the playback with a finding:
`Changed` if the site would surely get something else, and `Unsure` if the pages cannot tell.

- `driver` takes each call, and passes it to `acting`, `reading` or `events`. `scripts` vets what `evaluate` may run.
- `cursor` moves along the chain, whose pages `visits` groups. `comparing` and `addresses` say what counts as the same.
- `finder` finds the elements of a call's `queries`, and `timing` says whether a live page would have had them by then.
- `view` shows a page in Chromium, and runs the JavaScript of this folder on it.
- `secrets` turns tokens into values, and keeps both out of `findings`.
- `sightings` notes the element that each call found, for the report.
- `failure_page` does the little that can be done on the page where a run failed.

A page is taken for one that scripts draw if its HTML has few line breaks and it has a script that could draw. Any
linked script could, so a server's minified pages may be `Unsure` more often than they need be. Without styles, whatever
Skyvern did not list is assumed to be hidden. Enter, `goto` or a twin link is assumed to do what the run's click did if
it makes the same request, unless the markup shows that a script may handle them differently.
"""

from workflow_copilot.browser.playback.driver import Playback
from workflow_copilot.browser.playback.findings import Finding
from workflow_copilot.browser.playback.sightings import Sighting

__all__ = ["Finding", "Playback", "Sighting"]
