-- Every shard is taken. A claim of format 1 names no format, and so fails from now on.
ALTER TABLE dispatcher_shards ADD COLUMN format integer;
UPDATE dispatcher_shards SET owner = 'the migration', format = 2;
ALTER TABLE dispatcher_shards ALTER COLUMN format SET NOT NULL;

-- An operation has no nonce until it is given a slot. Those that finish without one are listed by their creation.
ALTER TABLE dispatcher_operations ALTER COLUMN nonce DROP NOT NULL;
CREATE INDEX dispatcher_operations_slotless ON dispatcher_operations (chain_id, sender, created_at, id COLLATE "C") WHERE nonce IS NULL;

-- The attempts of an operation whose nonce is in the row of one that it replaced or was replaced by.
CREATE TABLE dispatcher_slotless_attempts (
    chain_id                 bigint      NOT NULL,
    sender                   text        NOT NULL,
    id                       text        NOT NULL,
    nonce                    numeric(20) NOT NULL,
    hash                     text        NOT NULL,
    kind                     text        NOT NULL,
    max_fee_per_gas          numeric(78),
    max_priority_fee_per_gas numeric(78),
    created_at               timestamptz NOT NULL,
    PRIMARY KEY (chain_id, sender, id, hash),
    FOREIGN KEY (chain_id, sender, id) REFERENCES dispatcher_operations ON DELETE CASCADE
);
CREATE INDEX ON dispatcher_slotless_attempts (hash);

-- A shard's share of the budget of a chain's payer.
CREATE TABLE dispatcher_payer_shares (
    shard    integer NOT NULL,
    chain_id bigint  NOT NULL,
    record   bytea   NOT NULL,
    PRIMARY KEY (shard, chain_id)
);

-- What is left of an operation after the retention. The id and retry_of are digests.
CREATE TABLE dispatcher_short_records (
    retry_of bigint,
    id       bytea PRIMARY KEY,
    outcome  bytea NOT NULL
);
CREATE INDEX ON dispatcher_short_records (retry_of) WHERE retry_of IS NOT NULL;

-- Format 1 deletes finished operations without a claim, and leaves no short record.
CREATE FUNCTION dispatcher_keep_id() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'a finished operation is removed only when a dispatcher of format 2 or later shrinks it';
END $$;
CREATE TRIGGER dispatcher_keep_id BEFORE DELETE ON dispatcher_operations FOR EACH ROW
    WHEN (OLD.finished AND current_setting('dispatcher.shrinking', true) IS DISTINCT FROM 'on')
    EXECUTE FUNCTION dispatcher_keep_id();
