DO $$ BEGIN WHILE pg_current_xact_id() < '847' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE FUNCTION tablerelay.queue_events_enqueue(text, bytea, bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric))::bigint, text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    AS $_$ BEGIN
IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."queue_events_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."queue_events_1" (kind, payload, enqueued, recipient) VALUES ($1, $2, $3, $4);
ELSE
  INSERT INTO "tablerelay"."queue_events_0" (kind, payload, enqueued, recipient) VALUES ($1, $2, $3, $4);
END IF;
END $_$;
CREATE TABLE tablerelay.buffer_consumers (
    buffer text NOT NULL,
    name text NOT NULL,
    snapshot text NOT NULL,
    serial bigint NOT NULL,
    token text NOT NULL,
    moved bigint NOT NULL
);
CREATE TABLE tablerelay.buffer_tokens (
    buffer text NOT NULL,
    consumer text NOT NULL,
    serial bigint NOT NULL,
    token text NOT NULL
);
ALTER TABLE tablerelay.buffer_tokens ALTER COLUMN serial ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tablerelay.buffer_tokens_serial_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tablerelay.buffers (
    name text NOT NULL,
    format integer NOT NULL,
    born text NOT NULL
);
CREATE SEQUENCE tablerelay.queue_events_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE tablerelay.queue_events_0 (
    lane integer DEFAULT 0 NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint DEFAULT nextval('tablerelay.queue_events_ids'::regclass) NOT NULL,
    enqueued bigint NOT NULL,
    kind text NOT NULL,
    payload bytea NOT NULL,
    recipient text
)
WITH (autovacuum_enabled='false');
ALTER TABLE ONLY tablerelay.queue_events_0 ALTER COLUMN lane SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.queue_events_0 ALTER COLUMN xid SET STATISTICS 0;

ALTER TABLE ONLY tablerelay.queue_events_0 REPLICA IDENTITY FULL;
CREATE TABLE tablerelay.queue_events_1 (
    lane integer DEFAULT 0 NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    id bigint DEFAULT nextval('tablerelay.queue_events_ids'::regclass) NOT NULL,
    enqueued bigint NOT NULL,
    kind text NOT NULL,
    payload bytea NOT NULL,
    recipient text
)
WITH (autovacuum_enabled='false');
ALTER TABLE ONLY tablerelay.queue_events_1 ALTER COLUMN lane SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.queue_events_1 ALTER COLUMN xid SET STATISTICS 0;

ALTER TABLE ONLY tablerelay.queue_events_1 REPLICA IDENTITY FULL;
CREATE SEQUENCE tablerelay.queue_events_active
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;
CREATE TABLE tablerelay.queue_events_dead (
    subscriber text NOT NULL,
    id bigint NOT NULL,
    kind text NOT NULL,
    payload bytea NOT NULL,
    enqueued bigint NOT NULL,
    failed bigint NOT NULL,
    error text NOT NULL
);
CREATE TABLE tablerelay.queue_events_failures (
    subscriber text NOT NULL,
    failed bigint NOT NULL,
    error text NOT NULL
);
CREATE TABLE tablerelay.queue_events_runs (
    subscriber text NOT NULL,
    width integer NOT NULL,
    slot bigint NOT NULL,
    runs bigint NOT NULL,
    failed bigint NOT NULL,
    packages bigint NOT NULL,
    entries bigint NOT NULL,
    calls bigint NOT NULL,
    set_aside bigint NOT NULL,
    reading bigint NOT NULL,
    handling bigint NOT NULL,
    emptying bigint NOT NULL,
    running bigint NOT NULL
);
CREATE TABLE tablerelay.queue_events_settings (
    id integer NOT NULL,
    emptying text NOT NULL
);
CREATE TABLE tablerelay.queue_events_subscribers (
    name text NOT NULL,
    settings text NOT NULL,
    paused bigint NOT NULL,
    version bigint NOT NULL,
    progress text NOT NULL,
    processed bigint NOT NULL
);
INSERT INTO tablerelay.buffer_consumers VALUES ('queue_events', 'mailer', '1:1:', 0, '', 1799060864339187);
INSERT INTO tablerelay.buffer_tokens OVERRIDING SYSTEM VALUE VALUES ('queue_events', 'mailer', 1, 'KUQZAGECQGDP74NLPJAPHRFAH5');
INSERT INTO tablerelay.buffers VALUES ('queue_events', 1, '834');
INSERT INTO tablerelay.queue_events_0 VALUES (0, '836', 1, 1799060864343457, 'event', '\x64656c697665726564', NULL);
INSERT INTO tablerelay.queue_events_0 VALUES (0, '837', 2, 1799060864356319, 'event', '\x72656675736564', NULL);
INSERT INTO tablerelay.queue_events_0 VALUES (0, '838', 3, 1799060864357291, 'event', '\x696e746572727570746564', NULL);
INSERT INTO tablerelay.queue_events_0 VALUES (0, '839', 4, 1799060864391377, 'event', '\x00ff', NULL);
INSERT INTO tablerelay.queue_events_0 VALUES (0, '846', 5, 1799060864598277, 'event', '\x77616974696e67', NULL);
INSERT INTO tablerelay.queue_events_dead VALUES ('mailer', 2, 'event', '\x72656675736564', 1799060864356319, 1799060864539018, 'no such template');
INSERT INTO tablerelay.queue_events_failures VALUES ('mailer', 1799060864547444, 'no such template');
INSERT INTO tablerelay.queue_events_failures VALUES ('mailer', 1799060864592199, 'deliver to subscriber "mailer" of queue "events": stop');
INSERT INTO tablerelay.queue_events_runs VALUES ('mailer', 1, 1799060864, 1, 1, 1, 1, 3, 1, 80422002, 9557, 100, 178604850);
INSERT INTO tablerelay.queue_events_settings VALUES (1, 'truncate');
INSERT INTO tablerelay.queue_events_subscribers VALUES ('mailer', '{"packageSize":1,"delay":0,"maxAttempts":1}', 0, 1799060864339190, '{"until":{"snapshot":"840:840:","serial":1,"token":"KUQZAGECQGDP74NLPJAPHRFAH5"},"after":2,"last":4}', 1799060864480625);
SELECT pg_catalog.setval('tablerelay.buffer_tokens_serial_seq', 1, true);
SELECT pg_catalog.setval('tablerelay.queue_events_active', 0, true);
SELECT pg_catalog.setval('tablerelay.queue_events_ids', 5, true);
ALTER TABLE ONLY tablerelay.buffer_consumers
    ADD CONSTRAINT buffer_consumers_pkey PRIMARY KEY (buffer, name);
ALTER TABLE ONLY tablerelay.buffer_tokens
    ADD CONSTRAINT buffer_tokens_pkey PRIMARY KEY (buffer, consumer, serial);
ALTER TABLE ONLY tablerelay.buffers
    ADD CONSTRAINT buffers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tablerelay.queue_events_dead
    ADD CONSTRAINT queue_events_dead_pkey PRIMARY KEY (subscriber, id);
ALTER TABLE ONLY tablerelay.queue_events_failures
    ADD CONSTRAINT queue_events_failures_pkey PRIMARY KEY (subscriber, failed);
ALTER TABLE ONLY tablerelay.queue_events_runs
    ADD CONSTRAINT queue_events_runs_pkey PRIMARY KEY (subscriber, width, slot);
ALTER TABLE ONLY tablerelay.queue_events_settings
    ADD CONSTRAINT queue_events_settings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tablerelay.queue_events_subscribers
    ADD CONSTRAINT queue_events_subscribers_pkey PRIMARY KEY (name);
CREATE INDEX queue_events_0_id ON tablerelay.queue_events_0 USING btree (id);
CREATE INDEX queue_events_0_lane ON tablerelay.queue_events_0 USING btree (lane, xid);
CREATE INDEX queue_events_1_id ON tablerelay.queue_events_1 USING btree (id);
CREATE INDEX queue_events_1_lane ON tablerelay.queue_events_1 USING btree (lane, xid);
