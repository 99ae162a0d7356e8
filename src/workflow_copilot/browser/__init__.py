"""Works with the pages that a run's browser showed.

`chain` is their stored form, and `tokens` takes their secrets out. `playback` runs page code on them, in the offline
Chromium of `chromium`. `inspection` finds what the model is shown of them, and `submissions` finds the actions that are
not safe to repeat. `dom` parses a page with no browser.

Playwright is imported only inside the functions that need it, which run in the workers of `Workers.browsers`.
"""
