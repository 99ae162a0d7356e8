-- It holds ids and no user's text, and has no foreign key: an event outlives what it is about.
CREATE TABLE event_log (
    id {serial_key},  -- The order of writing, which is not quite the order of commits.
    organization TEXT NOT NULL,
    sequence BIGINT,  -- Given after the commit.
    create_time BIGINT NOT NULL,
    body BYTEA NOT NULL  -- An Event.
);
CREATE UNIQUE INDEX event_log_in_order ON event_log (organization, sequence) WHERE sequence IS NOT NULL;
CREATE INDEX event_log_to_number ON event_log (organization, id) WHERE sequence IS NULL;
CREATE INDEX event_log_to_expire ON event_log (create_time);

CREATE TABLE event_log_heads (
    organization TEXT PRIMARY KEY,
    last_sequence BIGINT NOT NULL  -- It stays when all the events have expired.
);

-- Runs that were erased on request, and so are never fetched again.
CREATE TABLE deleted_runs (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (organization, run_id)
);
