-- The tokens as the quota counts them move from token_usage into daily_usage.
ALTER TABLE daily_usage ADD COLUMN quota_tokens BIGINT NOT NULL DEFAULT 0;
INSERT INTO daily_usage (organization, day, model, shard, quota_tokens)
    SELECT organization, day, '', shard, tokens FROM token_usage WHERE TRUE
    ON CONFLICT (organization, day, model, shard) DO UPDATE SET quota_tokens = excluded.quota_tokens;

-- Nothing uses token_usage from here on. The next release drops it: replicas of 0.1.0 still write to it during a
-- rolling upgrade to this one.

-- migrate.py then gives each link to Skyvern a row in skyvern_versions.
