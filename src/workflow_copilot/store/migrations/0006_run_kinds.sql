-- Hashes by which replay tells one kind of run from another. Both are empty for a run that is older than they are.
ALTER TABLE runs ADD COLUMN path_hash TEXT NOT NULL DEFAULT '';  -- Which blocks ran, and how each ended.
ALTER TABLE runs ADD COLUMN shape_hash TEXT NOT NULL DEFAULT '';  -- The shape of its inputs and results.
CREATE INDEX runs_by_kind ON runs (workflow_id, to_backfill, path_hash, shape_hash, create_time);
