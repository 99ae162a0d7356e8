-- So that a run which was fetched before its workflow was linked can be given to it.
ALTER TABLE runs ADD COLUMN engine_workflow_id TEXT;
CREATE INDEX runs_with_no_workflow ON runs (organization, engine_workflow_id) WHERE workflow_id IS NULL;

-- Background work. An organization has at most one job of each kind.
CREATE TABLE jobs (
    organization TEXT NOT NULL,
    kind TEXT NOT NULL,
    due_at BIGINT,  -- Milliseconds on the database's clock. NULL while there is nothing to do.
    asked_again BOOLEAN NOT NULL,  -- Since it was last claimed, so it stays due when that work ends.
    holder TEXT NOT NULL,
    lease_until BIGINT NOT NULL,  -- Milliseconds on the database's clock. 0 once released.
    failures BIGINT NOT NULL,  -- In a row.
    create_time BIGINT NOT NULL,
    done_time BIGINT,  -- When the work that last succeeded began.
    PRIMARY KEY (organization, kind)
);
CREATE INDEX jobs_due ON jobs (due_at) WHERE due_at IS NOT NULL;

-- How far Skyvern's list of the account's runs has been read, with no gap.
CREATE TABLE sync_cursors (
    organization TEXT PRIMARY KEY,
    create_time BIGINT NOT NULL  -- Of the newest run in it, on Skyvern's clock.
);

-- The workflows whose earlier runs have been listed.
CREATE TABLE synced_workflows (
    workflow_id TEXT PRIMARY KEY REFERENCES workflows ON DELETE CASCADE,
    organization TEXT NOT NULL,
    skyvern_id TEXT NOT NULL,
    since_time BIGINT NOT NULL  -- Older runs are left alone.
);

-- Runs that were listed. One that is done stays for as long as a list could bring it up again.
CREATE TABLE sync_queue (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    version_id TEXT NOT NULL,  -- Skyvern's id of the version that ran.
    create_time BIGINT NOT NULL,  -- The run's, on Skyvern's clock.
    state TEXT NOT NULL CHECK (state IN ('unfinished', 'ended', 'done')),
    put_off_by TEXT NOT NULL,  -- The id of the last sync that found it unfinished, or could not read it.
    failures BIGINT NOT NULL,
    retry_time BIGINT NOT NULL,  -- After a failure, polls leave it alone until then.
    PRIMARY KEY (organization, run_id)
);
CREATE INDEX sync_queue_in_order ON sync_queue (organization, state, failures, create_time);
CREATE INDEX sync_queue_by_workflow ON sync_queue (workflow_id);

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,  -- Of the block and the cause. It begins with the number of the grouping that made it.
    state BIGINT NOT NULL,  -- An IncidentState.
    chat_id TEXT REFERENCES chats ON DELETE SET NULL,
    explain_time BIGINT,  -- From when it is due to be explained. NULL if it is not.
    fix_due BOOLEAN NOT NULL,
    last_time BIGINT NOT NULL,  -- Of its latest failure, for the order of lists.
    update_time BIGINT NOT NULL,
    body BYTEA NOT NULL,  -- An Incident, without what its runs and its chat tell.
    UNIQUE (workflow_id, fingerprint)
);
CREATE INDEX incidents_by_age ON incidents (organization, last_time, id);
CREATE INDEX incidents_by_chat ON incidents (chat_id);
CREATE INDEX incidents_to_explain ON incidents (organization, explain_time) WHERE explain_time IS NOT NULL;
CREATE INDEX incidents_to_fix ON incidents (organization) WHERE fix_due;
CREATE INDEX incidents_to_expire ON incidents (update_time);

-- A workflow's runs that completed or failed. A run has one row, so it is never counted twice.
CREATE TABLE run_outcomes (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    incident_id TEXT REFERENCES incidents ON DELETE CASCADE,  -- NULL if it completed.
    end_time BIGINT NOT NULL,
    version BIGINT NOT NULL,  -- Ours that ran, or 0.
    engine_version BIGINT NOT NULL,  -- The engine's, or 0.
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);
CREATE INDEX failures_by_age ON run_outcomes (incident_id, end_time, run_id) WHERE incident_id IS NOT NULL;
CREATE INDEX successes_by_age ON run_outcomes (workflow_id, end_time) WHERE incident_id IS NULL;
CREATE INDEX successes_by_version ON run_outcomes (workflow_id, engine_version, version) WHERE incident_id IS NULL;

CREATE TABLE fix_usage (
    organization TEXT PRIMARY KEY,
    day BIGINT NOT NULL,  -- UTC days since 1970
    fixes BIGINT NOT NULL  -- Turns that incidents started on that day.
);
