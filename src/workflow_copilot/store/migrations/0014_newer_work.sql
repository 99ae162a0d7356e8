-- The schema version of the release that saved the checkpoint. An older release leaves its turn alone.
ALTER TABLE checkpoints ADD COLUMN schema_version BIGINT NOT NULL DEFAULT 0;
