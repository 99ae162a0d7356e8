-- What each block of a run cost, for the runs whose costs have been asked for.
CREATE TABLE run_costs (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    content_hash TEXT NOT NULL,  -- That of the run when it was measured.
    measure BYTEA NOT NULL,  -- The JSON of a Measure.
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);
