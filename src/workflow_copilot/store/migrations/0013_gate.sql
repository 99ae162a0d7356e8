-- A send to Skyvern that has begun, and whose outcome is not recorded yet. A workflow has at most one.
CREATE TABLE release_intents (
    workflow_id TEXT PRIMARY KEY REFERENCES workflows ON DELETE CASCADE,
    organization TEXT NOT NULL,
    holder TEXT NOT NULL,  -- The send's id.
    skyvern_id TEXT NOT NULL,  -- Empty if the send creates the copy.
    base_version BIGINT NOT NULL,  -- Skyvern's latest version before the send.
    lease_until BIGINT NOT NULL,  -- Milliseconds on the database's clock. Until then, the send may still be under way.
    body BYTEA NOT NULL  -- The Release that it is to become.
);
CREATE INDEX release_intents_by_organization ON release_intents (organization);

-- The cases as a file last had them, which tells a case that the file dropped from one that it never had.
ALTER TABLE workflow_cases ADD COLUMN file_yaml BYTEA;
