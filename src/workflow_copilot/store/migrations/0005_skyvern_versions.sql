-- What each version of a workflow's copy in Skyvern said, so that a run can be tied to the text that ran.
CREATE TABLE skyvern_versions (
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    id TEXT NOT NULL,  -- Skyvern's id of the version, "w_...".
    since_time BIGINT NOT NULL,  -- From when it said this. A version that is edited in place has several rows.
    organization TEXT NOT NULL,
    digest TEXT NOT NULL,  -- As in SkyvernLink.
    version BIGINT NOT NULL,  -- Our version that says the same; 0 if none is known to.
    yaml BYTEA NOT NULL,  -- Skyvern's text if version is 0, and otherwise empty.
    PRIMARY KEY (workflow_id, id, since_time)
);
