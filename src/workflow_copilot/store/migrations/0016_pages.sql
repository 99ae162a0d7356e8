-- The pages that a run's browser showed, for the few runs of each workflow that have been asked for.
CREATE TABLE run_chains (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    chain BYTEA NOT NULL,  -- A packed Chain, or empty if the run has no pages.
    why_none TEXT NOT NULL,  -- Why it has none, or empty.
    create_time BIGINT NOT NULL,
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);

-- The draft that a test ran, which is no version of its workflow. It is null for any other run.
ALTER TABLE run_bodies ADD COLUMN tested_yaml BYTEA;

-- The files of pages that a workflow's cases name. They go with the workflow.
CREATE TABLE case_pages (
    workflow_id TEXT NOT NULL REFERENCES workflows (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    organization TEXT NOT NULL,
    chat_id TEXT REFERENCES chats (id) ON DELETE CASCADE,  -- The chat that offers the file, until it is accepted.
    digest TEXT NOT NULL,  -- The SHA-256 of content, in hex.
    content BYTEA NOT NULL,  -- Compressed with xz.
    PRIMARY KEY (workflow_id, name)
);
CREATE INDEX case_pages_by_chat ON case_pages (chat_id) WHERE chat_id IS NOT NULL;
