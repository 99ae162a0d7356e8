-- The pages that a run's browser showed, for the few runs of each workflow that have been asked for.
CREATE TABLE run_chains (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    chain BYTEA NOT NULL,  -- A packed Chain, or empty if the run has no pages.
    why_none TEXT NOT NULL,
    create_time BIGINT NOT NULL,
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);

-- The draft that a test ran, which is no version of its workflow. It is null for any other run.
ALTER TABLE run_bodies ADD COLUMN tested_yaml BYTEA;
