-- Whether the cases may have `always` rules. A run that arrives reads the cases only if so.
ALTER TABLE workflow_cases ADD COLUMN has_rules BOOLEAN NOT NULL DEFAULT FALSE;
