-- +goose Up
CREATE TABLE usage (
    day           TEXT   NOT NULL, -- in UTC, as 2006-01-02
    caller        TEXT   NOT NULL,
    model         TEXT   NOT NULL,
    provider      TEXT   NOT NULL,
    requests      BIGINT NOT NULL,
    failed        BIGINT NOT NULL,
    estimated     BIGINT NOT NULL, -- requests whose tokens the provider did not report
    input_tokens  BIGINT NOT NULL,
    cached_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    PRIMARY KEY (day, caller, model, provider)
);
