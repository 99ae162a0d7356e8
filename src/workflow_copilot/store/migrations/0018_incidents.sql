-- What is known of the data of each real run that completed.
CREATE TABLE run_data (
    organization TEXT NOT NULL,
    run_id TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    end_time BIGINT NOT NULL,
    profile BYTEA,  -- The statistics of its outputs. NULL for an older run, until a baseline first needs them.
    anomalies BYTEA,  -- A Run with only its anomalies. NULL if its data is right.
    accepted BOOLEAN NOT NULL,  -- Its data is unlike the earlier runs', and that is meant.
    doubted BOOLEAN NOT NULL DEFAULT FALSE,  -- Its data was somewhat odd: too little to report, too much to rely on.
    lacked_history BOOLEAN NOT NULL DEFAULT FALSE,  -- Too few earlier runs were stored when it arrived.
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

-- How many runs have arrived after later ones that lacked history, since those were last judged.
ALTER TABLE workflows ADD COLUMN backlog BIGINT NOT NULL DEFAULT 0;
CREATE INDEX workflows_with_backlog ON workflows (organization) WHERE backlog > 0;

-- Whether the cases may have `always` rules. A run that arrives reads the cases only if so.
ALTER TABLE workflow_cases ADD COLUMN has_rules BOOLEAN NOT NULL DEFAULT FALSE;

-- An incident's state and that of its fix depend on texts, so they are decided in a review, after the transaction that
-- brought the news.
ALTER TABLE incidents ADD COLUMN review_due BIGINT NOT NULL DEFAULT 0;  -- When a review was last asked for, or 0.
ALTER TABLE incidents ADD COLUMN has_failed_again BOOLEAN NOT NULL DEFAULT FALSE;  -- While resolved, and not reviewed.
ALTER TABLE incidents ADD COLUMN may_draft BOOLEAN NOT NULL DEFAULT TRUE;  -- Whether explaining it may queue a fix.
CREATE INDEX incidents_to_review ON incidents (organization) WHERE review_due > 0;
UPDATE incidents SET may_draft = FALSE WHERE chat_id IS NOT NULL OR explain_time IS NULL;
UPDATE incidents SET review_due = 1 WHERE chat_id IS NOT NULL;

-- It has a new version, here or in Skyvern, and its incidents have yet to be marked for review.
ALTER TABLE workflows ADD COLUMN has_new_text BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX workflows_with_new_text ON workflows (organization) WHERE has_new_text;

ALTER TABLE skyvern_versions ADD COLUMN engine_version BIGINT NOT NULL DEFAULT 0;  -- Skyvern's number, or 0.

-- The incidents that 0.1.0 made, whose runs are to be grouped again.
CREATE INDEX incidents_to_regroup ON incidents (organization, workflow_id) WHERE fingerprint LIKE '1:%';

-- When the run ended or, if it has not, when it began. Where this is NULL, create_time stands in.
ALTER TABLE runs ADD COLUMN run_time BIGINT;
UPDATE runs SET run_time = o.end_time FROM run_outcomes o WHERE o.organization = runs.organization AND o.run_id = runs.id;

-- It completed only because a fallback did the work of its code.
ALTER TABLE runs ADD COLUMN fell_back BOOLEAN NOT NULL DEFAULT FALSE;
