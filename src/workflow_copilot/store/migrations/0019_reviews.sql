-- An incident's state and that of its fix depend on texts, so they are decided in a review, after the transaction that
-- brought the news.
ALTER TABLE incidents ADD COLUMN review_due BIGINT NOT NULL DEFAULT 0;  -- When a review was last asked for, or 0.
ALTER TABLE incidents ADD COLUMN has_failed_again BOOLEAN NOT NULL DEFAULT FALSE;  -- While resolved, and not reviewed.
ALTER TABLE incidents ADD COLUMN may_draft BOOLEAN NOT NULL DEFAULT FALSE;  -- Whether explaining it may queue a fix.
CREATE INDEX incidents_to_review ON incidents (organization) WHERE review_due > 0;
UPDATE incidents SET may_draft = TRUE WHERE chat_id IS NULL AND explain_time IS NOT NULL;
UPDATE incidents SET review_due = 1 WHERE chat_id IS NOT NULL;

-- It has a new version, here or in Skyvern, and its incidents have yet to be marked for review.
ALTER TABLE workflows ADD COLUMN has_new_text BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX workflows_with_new_text ON workflows (organization) WHERE has_new_text;

ALTER TABLE skyvern_versions ADD COLUMN engine_version BIGINT NOT NULL DEFAULT 0;  -- Skyvern's number, or 0.
