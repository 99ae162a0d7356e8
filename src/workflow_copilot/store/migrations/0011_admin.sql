ALTER TABLE api_keys ADD COLUMN expire_time BIGINT;

-- What each organization used. token_usage holds the sum that its quota counts.
CREATE TABLE daily_usage (
    organization TEXT NOT NULL,
    day BIGINT NOT NULL,  -- UTC days since 1970
    model TEXT NOT NULL,  -- Empty in the rows that count turns and proposals.
    shard BIGINT NOT NULL,  -- As in token_usage.
    turns BIGINT NOT NULL DEFAULT 0,
    accepted_proposals BIGINT NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    cache_read_tokens BIGINT NOT NULL DEFAULT 0,
    cache_write_tokens BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (organization, day, model, shard)
);
