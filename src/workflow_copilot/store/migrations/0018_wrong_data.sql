-- What is known of the data of each real run that completed.
CREATE TABLE run_data (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    end_time BIGINT NOT NULL,
    profile BYTEA,  -- The statistics of its outputs. NULL for an older run, until a baseline first needs them.
    anomalies BYTEA,  -- A Run with only its anomalies. NULL if its data is right.
    accepted BOOLEAN NOT NULL,  -- Its data is unlike the earlier runs', and that is meant.
    PRIMARY KEY (organization, run_id),
    FOREIGN KEY (organization, run_id) REFERENCES runs ON DELETE CASCADE
);
INSERT INTO run_data (organization, run_id, workflow_id, end_time, accepted)
SELECT organization, run_id, workflow_id, end_time, FALSE FROM run_outcomes WHERE incident_id IS NULL;
CREATE INDEX right_data_by_age ON run_data (workflow_id, end_time) WHERE anomalies IS NULL;
CREATE INDEX wrong_data_by_age ON run_data (workflow_id, end_time) WHERE anomalies IS NOT NULL;
CREATE INDEX accepted_data_by_age ON run_data (workflow_id, end_time) WHERE accepted;

-- What is usual for the runs of one version of a workflow. It can be deleted, since it is built again from run_data.
CREATE TABLE baselines (
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    version TEXT NOT NULL,
    organization TEXT NOT NULL,
    last_time BIGINT NOT NULL,  -- When the latest run that it has seen ended.
    edited TEXT NOT NULL,  -- JSON: for each block that was edited, in how many more runs its data may change.
    body BYTEA NOT NULL,
    PRIMARY KEY (workflow_id, version)
);
