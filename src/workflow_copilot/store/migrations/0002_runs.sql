CREATE TABLE runs (
    organization TEXT NOT NULL,
    id TEXT NOT NULL,  -- The engine's, so it is unique only within the organization.
    workflow_id TEXT REFERENCES workflows ON DELETE CASCADE,
    status BIGINT NOT NULL,  -- A RunStatus.
    to_backfill BOOLEAN NOT NULL,  -- It has ended, and is not one of the copilot's tests.
    fetched BOOLEAN NOT NULL,  -- It came from Skyvern, not from a client.
    content_hash TEXT NOT NULL,
    create_time BIGINT NOT NULL,
    update_time BIGINT NOT NULL,
    header BYTEA NOT NULL,  -- A Run without blocks, inputs and page, of bounded size.
    PRIMARY KEY (organization, id)
);
CREATE INDEX runs_by_age ON runs (organization, create_time, id);
CREATE INDEX runs_by_workflow ON runs (workflow_id, create_time, id);
CREATE INDEX runs_to_expire ON runs (update_time);

CREATE TABLE run_bodies (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    body BYTEA NOT NULL,  -- The whole Run.
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);

-- Keyed by content, since a run can be explained without being stored.
CREATE TABLE activity_statuses (
    organization TEXT NOT NULL,
    content_hash TEXT NOT NULL,
    run_id TEXT NOT NULL,  -- Empty for a run that has none.
    workflow_id TEXT REFERENCES workflows ON DELETE CASCADE,
    status BYTEA,  -- The final ActivityStatus, once there is one.
    holder TEXT NOT NULL,  -- Who has claimed the right to ask the model, or ''.
    lease_until BIGINT NOT NULL,  -- Milliseconds on the database's clock. 0 once released.
    outcome BYTEA,  -- What the last claim came to, final or not, for the replicas that waited.
    update_time BIGINT NOT NULL,
    PRIMARY KEY (organization, content_hash)
);
CREATE INDEX statuses_by_workflow ON activity_statuses (workflow_id);
CREATE INDEX statuses_to_expire ON activity_statuses (update_time);
