-- What the copilot's tests have put into Skyvern. A row is written before Skyvern is called, and has no
-- foreign key: it must outlive a deleted chat until its scratch workflow is removed. It holds no user's text.
CREATE TABLE test_runs (
    id TEXT PRIMARY KEY,  -- Also the scratch workflow's idempotency key.
    organization TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    scratch_id TEXT NOT NULL,  -- Skyvern's id of the scratch workflow, once that is known.
    started BOOLEAN NOT NULL,  -- Set before Skyvern is asked to start the run, so that it is asked only once.
    run_id TEXT NOT NULL,
    removed BOOLEAN NOT NULL,  -- Nothing is left in Skyvern.
    sweep_after BIGINT NOT NULL,  -- Milliseconds on the database's clock.
    create_time BIGINT NOT NULL
);
