-- The runs that Skyvern was asked to start again. A row is written before the request, and keeps the run from being
-- started twice. It holds only ids and outlives both runs and their workflow, since an erased run can be stored again.
CREATE TABLE reruns (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    marker TEXT NOT NULL,  -- The tag that was sent with the request, by which the new run can be found.
    skyvern_id TEXT NOT NULL,
    skyvern_version BIGINT NOT NULL,
    request_time BIGINT NOT NULL,
    new_run_id TEXT,  -- NULL until Skyvern has confirmed the start.
    following BOOLEAN NOT NULL,  -- Skyvern is still asked for the new run, or for its end.
    PRIMARY KEY (organization, run_id)
);
CREATE INDEX reruns_by_workflow ON reruns (organization, skyvern_id);
CREATE INDEX reruns_to_follow ON reruns (organization) WHERE following;
CREATE INDEX reruns_to_expire ON reruns (request_time);

CREATE TABLE rerun_pace (
    organization TEXT PRIMARY KEY,
    next_at BIGINT NOT NULL  -- When the next run may be started, in milliseconds on the database's clock.
);
