-- A workflow's cases, as the text of a cases file. They go with the workflow.
CREATE TABLE workflow_cases (
    workflow_id TEXT PRIMARY KEY REFERENCES workflows (id) ON DELETE CASCADE,
    organization TEXT NOT NULL,
    revision BIGINT NOT NULL,
    workflow_version BIGINT NOT NULL,  -- The version whose labels and keys the text uses.
    yaml BYTEA NOT NULL
);
