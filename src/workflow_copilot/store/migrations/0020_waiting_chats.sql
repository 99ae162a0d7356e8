-- Its last message is a question to the user.
ALTER TABLE chats ADD COLUMN asks_question BOOLEAN NOT NULL DEFAULT FALSE;

-- The three ways in which a chat waits for a person.
CREATE INDEX chats_with_question ON chats (organization, id) WHERE asks_question;
CREATE INDEX paused_turns ON turns (organization, chat_id) WHERE state = 'paused';
CREATE INDEX pending_proposals ON proposals (organization, chat_id) WHERE state = 'pending';

-- The calls with a request id that answered a pause.
CREATE TABLE pause_answers (
    organization TEXT NOT NULL,
    request_id TEXT NOT NULL,
    request_hash TEXT NOT NULL,
    turn_id TEXT NOT NULL REFERENCES turns ON DELETE CASCADE,
    sequence BIGINT NOT NULL,  -- Of the pause's event.
    PRIMARY KEY (organization, request_id)
);
CREATE INDEX pause_answers_by_turn ON pause_answers (turn_id);
