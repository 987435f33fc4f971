DO $$ BEGIN WHILE pg_current_xact_id() < '856' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE TABLE public.facts (
    id integer,
    price numeric(8,2),
    changed_at timestamp without time zone
);
CREATE TABLE tablerelay.compression_backup_1 (
    tablerelay_slice integer,
    id integer,
    price numeric(8,2),
    changed_at timestamp without time zone
);
CREATE TABLE tablerelay.compression_folded_1 (
    tablerelay_slice integer,
    id integer,
    price numeric(8,2),
    changed_at timestamp without time zone
);
CREATE TABLE tablerelay.compression_runs (
    id bigint NOT NULL,
    format integer NOT NULL,
    record text NOT NULL
);
INSERT INTO public.facts VALUES (2, 7.75, '2020-01-06 10:00:00');
INSERT INTO public.facts VALUES (1, 0.75, '2020-01-09 10:00:00');
INSERT INTO tablerelay.compression_backup_1 VALUES (1, 1, 0.25, '2020-01-05 10:00:00');
INSERT INTO tablerelay.compression_backup_1 VALUES (1, 1, 0.50, '2020-01-09 10:00:00');
INSERT INTO tablerelay.compression_folded_1 VALUES (1, 1, 0.75, '2020-01-09 10:00:00');
INSERT INTO tablerelay.compression_runs VALUES (1, 1, '{"id":1,"table":{"schema":"public","name":"facts"},"state":"done","cutoff":"2026-07-05T11:07:45.994672Z","started":"2027-01-04T11:07:45.994672171Z","finished":"2027-01-04T11:07:46.078757921Z","slices":1,"removed":2,"added":1,"before":{"rows":3,"bytes":53},"after":{"rows":2,"bytes":36},"backup":{"schema":"tablerelay","name":"compression_backup_1"},"settings":"4cf91b71a4bb1bf2a04d","columns":["\"id\" integer","\"price\" numeric(8,2)","\"changed_at\" timestamp without time zone"]}');
ALTER TABLE ONLY tablerelay.compression_runs
    ADD CONSTRAINT compression_runs_pkey PRIMARY KEY (id);
CREATE INDEX compression_backup_1_slice ON tablerelay.compression_backup_1 USING brin (tablerelay_slice) WITH (autosummarize='on');
CREATE INDEX compression_folded_1_slice ON tablerelay.compression_folded_1 USING brin (tablerelay_slice) WITH (autosummarize='on');
