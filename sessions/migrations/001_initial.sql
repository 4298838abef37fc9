-- +goose Up
-- Times are microseconds since 1970. A scope is '' for direct conversations.

-- The ids of the messages taken from each channel, which make a redelivery a no-op.
CREATE TABLE received (
    id      INTEGER PRIMARY KEY,
    channel TEXT   NOT NULL,
    message TEXT   NOT NULL,
    at      BIGINT NOT NULL,
    UNIQUE (channel, message)
);

CREATE TABLE positions (
    channel  TEXT PRIMARY KEY,
    position TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE selections (
    identity   TEXT   NOT NULL,
    scope      TEXT   NOT NULL,
    agent      TEXT   NOT NULL,
    menu       TEXT   NOT NULL, -- JSON, or ''
    home       TEXT   NOT NULL, -- JSON
    cleared_at BIGINT NOT NULL,
    PRIMARY KEY (identity, scope)
) WITHOUT ROWID;

CREATE TABLE choices (
    identity    TEXT   NOT NULL,
    scope       TEXT   NOT NULL,
    agent       TEXT   NOT NULL,
    session     TEXT   NOT NULL DEFAULT '',
    model       TEXT   NOT NULL DEFAULT '',
    informed_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (identity, scope, agent)
) WITHOUT ROWID;

CREATE TABLE sessions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    identity   TEXT    NOT NULL,
    scope      TEXT    NOT NULL,
    agent      TEXT    NOT NULL,
    name       TEXT    NOT NULL,
    folded     TEXT    NOT NULL, -- the name in lower case
    one_off    BOOLEAN NOT NULL,
    native_id  TEXT    NOT NULL DEFAULT '',
    dir        TEXT    NOT NULL,
    created_at BIGINT  NOT NULL,
    UNIQUE (identity, scope, agent, folded)
);
CREATE INDEX sessions_one_off ON sessions (created_at) WHERE one_off;

CREATE TABLE turns (
    id            INTEGER PRIMARY KEY,
    uuid          TEXT    NOT NULL,
    session       BIGINT  NOT NULL,
    identity      TEXT    NOT NULL,
    scope         TEXT    NOT NULL,
    agent         TEXT    NOT NULL,
    channel       TEXT    NOT NULL,
    chat          TEXT    NOT NULL,
    thread        TEXT    NOT NULL,
    source        TEXT    NOT NULL,
    state         TEXT    NOT NULL,
    aside         BOOLEAN NOT NULL, -- kept out of other agents' context
    retried       BOOLEAN NOT NULL DEFAULT FALSE,
    class         TEXT    NOT NULL DEFAULT '',
    handle        TEXT    NOT NULL DEFAULT '', -- set while a detached turn is unanswered
    accepted_at   BIGINT  NOT NULL,
    held_until    BIGINT  NOT NULL,
    started_at    BIGINT  NOT NULL DEFAULT 0,
    ended_at      BIGINT  NOT NULL DEFAULT 0,
    delivered_at  BIGINT  NOT NULL DEFAULT 0,
    input_tokens  BIGINT  NOT NULL DEFAULT 0,
    output_tokens BIGINT  NOT NULL DEFAULT 0,
    cost_usd      REAL    NOT NULL DEFAULT 0,
    request       TEXT    NOT NULL, -- JSON
    prompt        TEXT    NOT NULL,
    context       TEXT    NOT NULL DEFAULT '',
    reply         TEXT    NOT NULL DEFAULT ''
);
CREATE INDEX turns_of_session ON turns (session);
CREATE INDEX turns_open ON turns (identity) WHERE ended_at = 0;
-- Not "> 0": queries must repeat the condition, and the planner would take that as their range.
CREATE INDEX turns_ended ON turns (identity, scope, ended_at) WHERE ended_at <> 0;
CREATE INDEX turns_unanswered ON turns (agent, handle, uuid) WHERE handle <> '';

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY,
    identity   TEXT    NOT NULL,
    scope      TEXT    NOT NULL,
    channel    TEXT    NOT NULL,
    parts_sent BIGINT  NOT NULL DEFAULT 0,
    fault      TEXT    NOT NULL DEFAULT '',
    refused    BOOLEAN NOT NULL DEFAULT FALSE,
    created_at BIGINT  NOT NULL,
    message    TEXT    NOT NULL -- JSON
);

-- Which session each of our messages came from, so that a reply goes back to it.
CREATE TABLE sent (
    id      INTEGER PRIMARY KEY,
    channel TEXT   NOT NULL,
    chat    TEXT   NOT NULL,
    message TEXT   NOT NULL,
    session BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    UNIQUE (channel, chat, message)
);

CREATE TABLE approvals (
    id       TEXT PRIMARY KEY,
    turn     BIGINT NOT NULL,
    identity TEXT   NOT NULL,
    scope    TEXT   NOT NULL,
    agent    TEXT   NOT NULL,
    action   TEXT   NOT NULL,
    asked_at BIGINT NOT NULL
) WITHOUT ROWID;
