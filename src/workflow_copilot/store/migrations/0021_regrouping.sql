-- The incidents that 0.1.0 made, whose runs are to be grouped again.
CREATE INDEX incidents_to_regroup ON incidents (organization, workflow_id) WHERE fingerprint LIKE '1:%';
