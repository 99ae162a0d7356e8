-- The bytes of attachments and screenshots. Checkpoints refer to them, and hold no copy.
CREATE TABLE chat_files (
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    id TEXT NOT NULL,  -- The SHA-256 of content. For a part of a PDF, that of the whole, a slash and its number.
    organization TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (chat_id, id)
);

-- What users attached to a chat.
CREATE TABLE attachments (
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    position BIGINT NOT NULL,
    organization TEXT NOT NULL,
    name TEXT NOT NULL,
    file_id TEXT NOT NULL,  -- In chat_files. Text is stored masked, as UTF-8.
    media_type TEXT NOT NULL,
    size BIGINT NOT NULL,  -- In bytes, as stored.
    parts BIGINT NOT NULL,  -- In how many the model reads it.
    pages BIGINT NOT NULL,  -- Of a PDF, or else 0.
    tokens BIGINT NOT NULL,  -- An estimate for an image or a PDF, or else 0.
    PRIMARY KEY (chat_id, name)
);

-- The messages that were sent into a running turn.
CREATE TABLE steering (
    chat_id TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
    position BIGINT NOT NULL,  -- In messages.
    organization TEXT NOT NULL,
    request_id TEXT,
    request_hash TEXT NOT NULL,
    waiting BOOLEAN NOT NULL,  -- No turn has taken it in yet.
    PRIMARY KEY (chat_id, position),
    UNIQUE (organization, request_id)
);

-- What is kept of a turn's events once they have expired.
CREATE TABLE turn_steps (
    turn_id TEXT PRIMARY KEY REFERENCES turns ON DELETE CASCADE,
    organization TEXT NOT NULL,
    body BYTEA NOT NULL  -- A TurnSteps.
);
