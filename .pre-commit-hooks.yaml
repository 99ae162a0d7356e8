- id: workflow-copilot-check
  name: Check Skyvern workflows
  description: Find what Skyvern would refuse, and what would go wrong in a run.
  entry: workflow-copilot check
  language: python
  # Workflows have no file extension of their own. Set `files` in your configuration if yours are elsewhere.
  files: (^|/)workflows/.*\.(ya?ml|json)$|\.(skyvern|workflow)\.(ya?ml|json)$
  exclude: ^\.github/
