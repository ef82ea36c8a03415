-- A row's "record" is what the dispatcher reads, as CBOR. The other columns repeat it for people and for indexes.

CREATE TABLE dispatcher_manifest (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    record   bytea NOT NULL
);

CREATE TABLE dispatcher_shards (
    shard   integer PRIMARY KEY,
    owner   text    NOT NULL,
    commits bigint  NOT NULL DEFAULT 0
);

CREATE TABLE dispatcher_senders (
    chain_id   bigint      NOT NULL,
    sender     text        NOT NULL,
    shard      integer     NOT NULL,
    next_nonce numeric(20) NOT NULL,
    paused     boolean     NOT NULL,
    record     bytea       NOT NULL,
    PRIMARY KEY (chain_id, sender)
);
CREATE INDEX ON dispatcher_senders (shard);

CREATE TABLE dispatcher_operations (
    chain_id   bigint      NOT NULL,
    sender     text        NOT NULL,
    nonce      numeric(20) NOT NULL,
    id         text        NOT NULL,
    state      text        NOT NULL,
    caller     text        NOT NULL,
    recipient  text,
    value      numeric(78),
    retry_of   text,
    mined_hash text,
    fee        numeric(78),
    created_at timestamptz NOT NULL,
    final_at   timestamptz,
    -- finished is set once the operation is final and its last event is published.
    finished   boolean     NOT NULL,
    record     bytea       NOT NULL,
    UNIQUE (chain_id, sender, nonce),
    PRIMARY KEY (chain_id, sender, id)
);
CREATE INDEX ON dispatcher_operations (chain_id, sender) WHERE NOT finished;
CREATE INDEX ON dispatcher_operations (final_at) WHERE finished;
CREATE INDEX ON dispatcher_operations (chain_id, sender, retry_of) WHERE retry_of IS NOT NULL;

CREATE TABLE dispatcher_attempts (
    chain_id                 bigint      NOT NULL,
    sender                   text        NOT NULL,
    nonce                    numeric(20) NOT NULL,
    hash                     text        NOT NULL,
    kind                     text        NOT NULL,
    max_fee_per_gas          numeric(78),
    max_priority_fee_per_gas numeric(78),
    created_at               timestamptz NOT NULL,
    PRIMARY KEY (chain_id, sender, nonce, hash),
    FOREIGN KEY (chain_id, sender, nonce) REFERENCES dispatcher_operations (chain_id, sender, nonce) ON DELETE CASCADE
);
CREATE INDEX ON dispatcher_attempts (hash);

CREATE TABLE dispatcher_wallet_transactions (
    chain_id   bigint      NOT NULL,
    sender     text        NOT NULL,
    nonce      numeric(20) NOT NULL,
    state      text        NOT NULL,
    hash       text        NOT NULL,
    created_at timestamptz NOT NULL,
    record     bytea       NOT NULL,
    PRIMARY KEY (chain_id, sender, nonce)
);

-- The first statement of every commit. Its error ends the transaction.
CREATE FUNCTION dispatcher_fence(claimed integer, claimant text, counted bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE dispatcher_shards SET commits = commits + 1 WHERE shard = claimed AND owner = claimant AND commits = counted;
    IF NOT FOUND THEN
        RAISE 'shard % has another owner', claimed USING ERRCODE = 'DF001';
    END IF;
END $$;
