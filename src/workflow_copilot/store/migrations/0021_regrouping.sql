-- The incidents that 0.1.0 made, whose runs are to be grouped again.
CREATE INDEX incidents_to_regroup ON incidents (organization, workflow_id) WHERE fingerprint LIKE '1:%';

-- When the run ended or, if it has not, when it began. Where this is NULL, create_time stands in.
ALTER TABLE runs ADD COLUMN run_time BIGINT;
UPDATE runs SET run_time = o.end_time FROM run_outcomes o WHERE o.organization = runs.organization AND o.run_id = runs.id;
