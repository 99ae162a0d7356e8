-- Who published each of Skyvern's versions of a workflow, and why. It goes with the workflow.
CREATE TABLE releases (
    workflow_id TEXT NOT NULL REFERENCES workflows (id) ON DELETE CASCADE,
    skyvern_id TEXT NOT NULL,
    skyvern_version BIGINT NOT NULL,
    organization TEXT NOT NULL,
    body BYTEA NOT NULL,  -- A Release.
    PRIMARY KEY (workflow_id, skyvern_id, skyvern_version)
);

-- The title is read from the text when a list first needs it, so that no write waits for that.
ALTER TABLE workflows ADD COLUMN title BYTEA;
ALTER TABLE workflows ADD COLUMN title_version BIGINT;
