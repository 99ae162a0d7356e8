"""Gets the pages that code blocks see, of which Skyvern keeps none.

`rewrite` wraps each code block of a test in `recorder.code`, which runs `snapshot.js` before each action. `pages` reads
what that sent, and what the block of `workflow.model.last_page` sent. `ending` gives a run the page where it ended.

The pages cannot travel in a block's output: a failed block has none, and later blocks and webhooks would see them.
But Skyvern's timeline has every call of `select_option`, with the whole option. So the code asks for an option that
holds the pages, on a selector that finds nothing. The call fails at once, and the site never sees it.
"""
