"""Gets the pages that code blocks see, of which Skyvern keeps none.

`rewrite` wraps each code block of a test in `recorder.code`, which runs `snapshot.js` before each action. `pages` reads
what that sent, and what the block of `workflow.model.last_page` sent. `ending` gives a run the page where it ended.

The pages cannot travel in a block's output: a failed block has none, and later blocks and webhooks would see them.
But Skyvern's timeline has every call of `select_option`, with the whole option. So the code asks for an option that
holds the pages, on a selector that finds nothing. The call fails at once, and the site never sees it.

The recorder leaves the live page alone, but changes the timing. Each action waits for its element and then for a
snapshot, and a block's end waits up to two seconds for the HTML. An element that never comes gets half a second more,
and one that comes late and cannot be used gets up to twice the time. Skyvern's self-healing is not told which of a
block's `steps` failed.

What cannot be captured is marked, and replays as UNKNOWN. That is a whole block if `rewrite` cannot change it safely, a
page in a frame or another tab, any page once the code answers dialogs, and an action that failed or that replay cannot
follow. With a style sheet that is too large or from another origin, a page has only the list of what was visible.
"""
