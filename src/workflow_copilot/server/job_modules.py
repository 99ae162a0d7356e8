"""Names what the workers import. A command reads this before it imports the server, so that both load at once."""

JOB_MODULES = [
    "workflow_copilot.workers.cache",
    "workflow_copilot.catalog.publisher",
    "workflow_copilot.copilot.draft_jobs",
    "workflow_copilot.proof.cases.saved",
    "workflow_copilot.proof.prover",
    "workflow_copilot.runs.explain.digest",
    "workflow_copilot.runs.fetch",
    "workflow_copilot.runs.repository",
    "workflow_copilot.server.conversion_jobs",
    # The commands import these three late, to start faster, but most turns need them.
    "jinja2",
    "pygit2",
    "rapidfuzz",
]
"""The modules that workers import before the first call. They import any other when a job first needs it."""
