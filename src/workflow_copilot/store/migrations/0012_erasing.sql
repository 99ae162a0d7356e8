-- Set while an organization is being deleted. Nothing can act for it meanwhile.
ALTER TABLE organizations ADD COLUMN delete_time BIGINT;

-- What the incident says may come from a run that is gone, so it is to be written again from those that are left.
ALTER TABLE incidents ADD COLUMN rewrite_due BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX incidents_to_rewrite ON incidents (id) WHERE rewrite_due;
UPDATE incidents SET rewrite_due = TRUE;
