- id: workflow-copilot-check
  name: Check Skyvern workflows
  description: Find what Skyvern would refuse, and what would go wrong in a run.
  entry: workflow-copilot check
  language: python
  # Workflows have no file extension of their own. Set `files` in your configuration if yours are elsewhere.
  files: (^|/)workflows/.*\.(ya?ml|json)$|\.(skyvern|workflow)\.(ya?ml|json)$
  exclude: ^\.github/|\.cases\.(ya?ml|json)$|\.pages\.json$
- id: workflow-copilot-test
  name: Test Skyvern workflows
  description: Run the cases of each workflow that changed, or whose cases did.
  entry: workflow-copilot test --allow-no-cases
  language: python
  files: (^|/)workflows/.*\.(ya?ml|json)$|\.(skyvern|workflow|cases|pages)\.(ya?ml|json)$
  exclude: ^\.github/
  require_serial: true  # Else a workflow and its cases may go to two processes, which would both run them.
