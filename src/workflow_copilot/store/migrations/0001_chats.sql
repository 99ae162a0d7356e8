-- Columns named *_time are microseconds since 1970. BYTEA holds protobuf messages or UTF-8 text.

CREATE TABLE organizations (
    name TEXT PRIMARY KEY,
    settings TEXT NOT NULL  -- JSON
);

CREATE TABLE api_keys (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    hash TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    create_time BIGINT NOT NULL,
    revoke_time BIGINT  -- A revoked key's row stays, so that the service stays closed.
);

CREATE TABLE token_usage (
    organization TEXT NOT NULL,
    day BIGINT NOT NULL,  -- UTC days since 1970
    shard BIGINT NOT NULL,  -- A day's count is spread over rows, so that turns do not queue for one lock.
    tokens BIGINT NOT NULL,
    PRIMARY KEY (organization, day, shard)
);

CREATE TABLE workflows (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    external_id TEXT,
    version BIGINT NOT NULL,  -- The latest.
    skyvern_id TEXT,
    skyvern_link BYTEA,
    create_time BIGINT NOT NULL,
    update_time BIGINT NOT NULL,
    UNIQUE (organization, external_id),
    UNIQUE (organization, skyvern_id)
);
CREATE INDEX workflows_by_change ON workflows (organization, update_time, id);

CREATE TABLE workflow_versions (
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    version BIGINT NOT NULL,
    organization TEXT NOT NULL,
    origin BYTEA NOT NULL,  -- A Workflow with when, who, how and from which proposal.
    yaml BYTEA NOT NULL,
    PRIMARY KEY (workflow_id, version)
);

CREATE TABLE chats (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    workflow_id TEXT NOT NULL REFERENCES workflows ON DELETE CASCADE,
    actor TEXT NOT NULL,
    title BYTEA NOT NULL,
    auto_accept BOOLEAN NOT NULL,
    notes BYTEA NOT NULL,  -- What the model keeps for later turns.
    latest_turn_id TEXT NOT NULL,
    last_position BIGINT NOT NULL,
    create_time BIGINT NOT NULL,
    update_time BIGINT NOT NULL
);
CREATE INDEX chats_by_use ON chats (organization, update_time, id);
CREATE INDEX chats_by_actor ON chats (organization, actor, update_time, id);
CREATE INDEX chats_by_workflow ON chats (workflow_id, update_time, id);

CREATE TABLE messages (
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    position BIGINT NOT NULL,
    organization TEXT NOT NULL,
    size BIGINT NOT NULL,  -- Of body, so that a page can be fitted without reading it.
    body BYTEA NOT NULL,
    PRIMARY KEY (chat_id, position)
);

CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    request_id TEXT,
    request_hash TEXT NOT NULL,
    base_proposal_id TEXT NOT NULL,  -- The pending proposal that it builds on, or ''.
    state TEXT NOT NULL CHECK (state IN ('running', 'paused', 'completed', 'failed', 'cancelled')),
    epoch BIGINT NOT NULL,  -- Rises with each change of state or runner. Every write checks it.
    lease_until BIGINT NOT NULL,  -- Milliseconds on the database's clock. 0 once handed over.
    crashes BIGINT NOT NULL,  -- Leases that ran out since the last checkpoint.
    create_time BIGINT NOT NULL,
    retain_from BIGINT,  -- When it ended, for as long as its events and checkpoint are kept.
    rest_sequence BIGINT NOT NULL,  -- Of its latest closing event.
    outcome BYTEA,  -- A Turn with how it came to rest, which outlives its events.
    UNIQUE (organization, request_id)
);
CREATE INDEX turns_by_chat ON turns (chat_id);
CREATE UNIQUE INDEX one_open_turn_a_chat ON turns (chat_id) WHERE state IN ('running', 'paused');
CREATE INDEX running_turns ON turns (organization) WHERE state = 'running';
CREATE INDEX turns_to_expire ON turns (retain_from) WHERE retain_from IS NOT NULL;

CREATE TABLE checkpoints (
    turn_id TEXT PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    organization TEXT NOT NULL,
    body BYTEA NOT NULL  -- JSON that names its own format.
);

CREATE TABLE events (
    turn_id TEXT NOT NULL REFERENCES turns ON DELETE CASCADE,
    sequence BIGINT NOT NULL,
    organization TEXT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (turn_id, sequence)
);

CREATE TABLE proposals (
    id TEXT PRIMARY KEY,
    organization TEXT NOT NULL,
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    state TEXT NOT NULL CHECK (state IN ('pending', 'accepted', 'rejected', 'superseded')),
    decision BYTEA NOT NULL,  -- A Proposal with when, who and the version that it became.
    body BYTEA NOT NULL
);
CREATE INDEX proposals_by_chat ON proposals (chat_id);
CREATE UNIQUE INDEX one_pending_proposal_a_chat ON proposals (chat_id) WHERE state = 'pending';
