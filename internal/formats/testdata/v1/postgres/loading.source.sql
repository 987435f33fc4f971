DO $$ BEGIN WHILE pg_current_xact_id() < '754' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE FUNCTION tablerelay.capture_1() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $_$
DECLARE
  names pg_catalog.text[];
  packed pg_catalog.text[];
BEGIN
  IF TG_NAME OPERATOR(pg_catalog.=) 'tablerelay_1_update' AND "tablerelay"."named_1"('16386'::pg_catalog.regclass, 1, ARRAY[E'public', E'items', E'id']) THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 1, CASE WHEN k.was OPERATOR(pg_catalog.=) k.now THEN k.was ELSE pg_catalog.array_cat(k.was, k.now) END
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM old_rows r LIMIT 161), ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM new_rows r LIMIT 161)
        OFFSET 0) k(was, now)
      WHERE pg_catalog.array_length(k.was, 1) OPERATOR(pg_catalog.<) 161;
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 1, CASE WHEN k.was OPERATOR(pg_catalog.=) k.now THEN k.was ELSE pg_catalog.array_cat(k.was, k.now) END
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM old_rows r LIMIT 161), ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM new_rows r LIMIT 161)
        OFFSET 0) k(was, now)
      WHERE pg_catalog.array_length(k.was, 1) OPERATOR(pg_catalog.<) 161;
END IF;
  ELSIF TG_NAME OPERATOR(pg_catalog.=) 'tablerelay_1_insert' AND "tablerelay"."named_1"('16386'::pg_catalog.regclass, 1, ARRAY[E'public', E'items', E'id']) THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 0, k.keys
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM new_rows r LIMIT 161) OFFSET 0) k(keys)
      WHERE pg_catalog.array_length(k.keys, 1) OPERATOR(pg_catalog.<) 161;
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 0, k.keys
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM new_rows r LIMIT 161) OFFSET 0) k(keys)
      WHERE pg_catalog.array_length(k.keys, 1) OPERATOR(pg_catalog.<) 161;
END IF;
  ELSIF TG_NAME OPERATOR(pg_catalog.=) 'tablerelay_1_delete' AND "tablerelay"."named_1"('16386'::pg_catalog.regclass, 1, ARRAY[E'public', E'items', E'id']) THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 1, k.keys
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM old_rows r LIMIT 161) OFFSET 0) k(keys)
      WHERE pg_catalog.array_length(k.keys, 1) OPERATOR(pg_catalog.<) 161;
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), 1, k.keys
      FROM (SELECT ARRAY(SELECT r."id"::pg_catalog.text COLLATE pg_catalog."C" FROM old_rows r LIMIT 161) OFFSET 0) k(keys)
      WHERE pg_catalog.array_length(k.keys, 1) OPERATOR(pg_catalog.<) 161;
END IF;
  ELSIF TG_NAME OPERATOR(pg_catalog.=) 'tablerelay_1_row' AND "tablerelay"."named_1"('16386'::pg_catalog.regclass, 1, ARRAY[E'public', E'items', E'id']) THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), CASE WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN 0 ELSE 1 END, CASE
        WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN ARRAY[NEW."id"::pg_catalog.text COLLATE pg_catalog."C"]
        WHEN TG_OP OPERATOR(pg_catalog.=) 'DELETE' OR OLD."id"::pg_catalog.text COLLATE pg_catalog."C" OPERATOR(pg_catalog.=) NEW."id"::pg_catalog.text COLLATE pg_catalog."C" THEN ARRAY[OLD."id"::pg_catalog.text COLLATE pg_catalog."C"]
        ELSE ARRAY[OLD."id"::pg_catalog.text COLLATE pg_catalog."C", NEW."id"::pg_catalog.text COLLATE pg_catalog."C"] END
      WHERE '16386'::pg_catalog.regclass IS NOT NULL;
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) SELECT 1, pg_catalog.clock_timestamp(), CASE WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN 0 ELSE 1 END, CASE
        WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN ARRAY[NEW."id"::pg_catalog.text COLLATE pg_catalog."C"]
        WHEN TG_OP OPERATOR(pg_catalog.=) 'DELETE' OR OLD."id"::pg_catalog.text COLLATE pg_catalog."C" OPERATOR(pg_catalog.=) NEW."id"::pg_catalog.text COLLATE pg_catalog."C" THEN ARRAY[OLD."id"::pg_catalog.text COLLATE pg_catalog."C"]
        ELSE ARRAY[OLD."id"::pg_catalog.text COLLATE pg_catalog."C", NEW."id"::pg_catalog.text COLLATE pg_catalog."C"] END
      WHERE '16386'::pg_catalog.regclass IS NOT NULL;
END IF;
  ELSIF TG_OP OPERATOR(pg_catalog.=) 'TRUNCATE' THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), 2, NULL);
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), 2, NULL);
END IF;
    RETURN NULL;
  END IF;
  IF FOUND THEN
    RETURN NULL;
  END IF;

  IF TG_LEVEL OPERATOR(pg_catalog.=) 'STATEMENT' THEN
    IF TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
      PERFORM FROM new_rows LIMIT 1;
    ELSE
      PERFORM FROM old_rows LIMIT 1;
    END IF;
    IF NOT FOUND THEN
      RETURN NULL;
    END IF;
  END IF;

  IF "tablerelay"."named_1"('16386'::pg_catalog.regclass, 1, ARRAY[E'public', E'items', E'id']) THEN
    names := ARRAY[E'id'];
  ELSE
    names := ARRAY(
      SELECT (pg_catalog.pg_identify_object_as_address('1259'::pg_catalog.oid, TG_RELID, pinned.attnum)).object_names[3]
      FROM pg_catalog.pg_trigger pin, pg_catalog.unnest(pin.tgattr) pinned(attnum)
      WHERE pin.tgrelid OPERATOR(pg_catalog.=) TG_RELID AND pin.tgname OPERATOR(pg_catalog.=) 'tablerelay_1_pin'
      AND pg_catalog.has_column_privilege(TG_RELID, pinned.attnum, 'SELECT') IS NOT NULL);
  END IF;
  IF NOT pg_catalog.cardinality(names) OPERATOR(pg_catalog.=) 1 THEN
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), 3, NULL);
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), 3, NULL);
END IF;
    RETURN NULL;
  END IF;

  FOR packed IN EXECUTE pg_catalog.concat_ws(' UNION ',
    CASE WHEN NOT TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
      pg_catalog.format(E'SELECT pg_catalog.array_agg(r.k0)::pg_catalog.text[] COLLATE pg_catalog."C" FROM (SELECT r.%2$I AS k0, pg_catalog.row_number() OVER () OPERATOR(pg_catalog./) 160 AS entry FROM %1$s r) r GROUP BY r.entry', CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN '(SELECT ($1).*)' ELSE 'old_rows' END, names[1]) END,
    CASE WHEN NOT TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
      pg_catalog.format(E'SELECT pg_catalog.array_agg(r.k0)::pg_catalog.text[] COLLATE pg_catalog."C" FROM (SELECT r.%2$I AS k0, pg_catalog.row_number() OVER () OPERATOR(pg_catalog./) 160 AS entry FROM %1$s r) r GROUP BY r.entry', CASE WHEN TG_LEVEL OPERATOR(pg_catalog.=) 'ROW' THEN '(SELECT ($2).*)' ELSE 'new_rows' END, names[1]) END)
  USING OLD, NEW LOOP
    IF pg_catalog.int8eq(pg_catalog.int8and(pg_catalog.pg_sequence_last_value(E'"tablerelay"."log_active"'::pg_catalog.regclass), 1), 1) THEN
  INSERT INTO "tablerelay"."log_1" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), CASE WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN 0 ELSE 1 END, packed);
ELSE
  INSERT INTO "tablerelay"."log_0" (lane, at, op, keys) VALUES (1, pg_catalog.clock_timestamp(), CASE WHEN TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN 0 ELSE 1 END, packed);
END IF;
  END LOOP;
  RETURN NULL;
END$_$;
CREATE FUNCTION tablerelay.named_1(relation regclass, attnum integer, address text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((pg_identify_object_as_address('1259'::oid, (relation)::oid, attnum)).object_names = address);
CREATE TABLE public.items (
    id integer NOT NULL,
    name text,
    price numeric(8,2),
    note text
)
WITH (fillfactor='10');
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
CREATE TABLE tablerelay.capture_users (
    lane integer NOT NULL,
    consumer text NOT NULL
);
CREATE TABLE tablerelay.captures (
    lane integer NOT NULL,
    format integer NOT NULL,
    relation regclass NOT NULL,
    key text[] NOT NULL,
    by_row boolean NOT NULL
);
ALTER TABLE tablerelay.captures ALTER COLUMN lane ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME tablerelay.captures_lane_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE tablerelay.log_0 (
    lane integer DEFAULT 0 NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    at timestamp with time zone,
    op integer,
    keys text[]
)
WITH (autovacuum_enabled='false', toast_tuple_target='8160');
ALTER TABLE ONLY tablerelay.log_0 ALTER COLUMN lane SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.log_0 ALTER COLUMN xid SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.log_0 ALTER COLUMN keys SET STORAGE EXTERNAL;

ALTER TABLE ONLY tablerelay.log_0 REPLICA IDENTITY FULL;
CREATE TABLE tablerelay.log_1 (
    lane integer DEFAULT 0 NOT NULL,
    xid xid8 DEFAULT pg_current_xact_id() NOT NULL,
    at timestamp with time zone,
    op integer,
    keys text[]
)
WITH (autovacuum_enabled='false', toast_tuple_target='8160');
ALTER TABLE ONLY tablerelay.log_1 ALTER COLUMN lane SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.log_1 ALTER COLUMN xid SET STATISTICS 0;
ALTER TABLE ONLY tablerelay.log_1 ALTER COLUMN keys SET STORAGE EXTERNAL;

ALTER TABLE ONLY tablerelay.log_1 REPLICA IDENTITY FULL;
CREATE SEQUENCE tablerelay.log_active
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;
INSERT INTO public.items VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (4, 'item 4', 5.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (3, 'item 3', 0.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (100, 'item 2', 2.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (8, 'item 8', 10.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (10, 'item 10', 12.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (12, 'item 12', 15.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (16, 'item 16', 20.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (14, 'item 14', 0.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (0, 'new', NULL, NULL);
INSERT INTO tablerelay.buffer_consumers VALUES ('log', 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a', '743:743:', 0, '', 1799096531598119);
INSERT INTO tablerelay.buffer_tokens OVERRIDING SYSTEM VALUE VALUES ('log', 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a', 1, '3FDECSFBPKM25J5X4CHYH2SSTJ');
INSERT INTO tablerelay.buffer_tokens OVERRIDING SYSTEM VALUE VALUES ('log', 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a', 2, '4CCWMJSZQACSSUSHXKZGGJTUL7');
INSERT INTO tablerelay.buffer_tokens OVERRIDING SYSTEM VALUE VALUES ('log', 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a', 3, 'IUTXHYHZ3ZAHZD5ZN4I3UTRM7X');
INSERT INTO tablerelay.buffers VALUES ('log', 1, '741');
INSERT INTO tablerelay.capture_users VALUES (0, 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a');
INSERT INTO tablerelay.capture_users VALUES (1, 'default -> postgres://localhost:5432/target #ocsxalkg5miuwr3a');
INSERT INTO tablerelay.captures OVERRIDING SYSTEM VALUE VALUES (1, 1, 'public.items', '{id}', false);
INSERT INTO tablerelay.log_0 VALUES (1, '753', '2027-01-04 21:02:11.694939+00', 1, '{3,14}');
INSERT INTO tablerelay.log_0 VALUES (1, '753', '2027-01-04 21:02:11.69525+00', 1, '{2,100}');
INSERT INTO tablerelay.log_0 VALUES (1, '753', '2027-01-04 21:02:11.695878+00', 1, '{6,15}');
INSERT INTO tablerelay.log_0 VALUES (1, '753', '2027-01-04 21:02:11.696523+00', 0, '{0}');
SELECT pg_catalog.setval('tablerelay.buffer_tokens_serial_seq', 3, true);
SELECT pg_catalog.setval('tablerelay.captures_lane_seq', 1, true);
SELECT pg_catalog.setval('tablerelay.log_active', 0, true);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_name_key UNIQUE (name);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tablerelay.buffer_consumers
    ADD CONSTRAINT buffer_consumers_pkey PRIMARY KEY (buffer, name);
ALTER TABLE ONLY tablerelay.buffer_tokens
    ADD CONSTRAINT buffer_tokens_pkey PRIMARY KEY (buffer, consumer, serial);
ALTER TABLE ONLY tablerelay.buffers
    ADD CONSTRAINT buffers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY tablerelay.capture_users
    ADD CONSTRAINT capture_users_pkey PRIMARY KEY (lane, consumer);
ALTER TABLE ONLY tablerelay.captures
    ADD CONSTRAINT captures_pkey PRIMARY KEY (lane);
ALTER TABLE ONLY tablerelay.captures
    ADD CONSTRAINT captures_relation_key UNIQUE (relation);
CREATE INDEX log_0_lane ON tablerelay.log_0 USING btree (lane, xid);
CREATE INDEX log_1_lane ON tablerelay.log_1 USING btree (lane, xid);
CREATE TRIGGER tablerelay_1_delete AFTER DELETE ON public.items REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION tablerelay.capture_1();
CREATE TRIGGER tablerelay_1_guard AFTER DELETE ON public.items REFERENCING OLD TABLE AS old_rows FOR EACH ROW WHEN (false) EXECUTE FUNCTION tablerelay.capture_1();
CREATE TRIGGER tablerelay_1_insert AFTER INSERT ON public.items REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION tablerelay.capture_1();
CREATE TRIGGER tablerelay_1_pin AFTER UPDATE OF id ON public.items FOR EACH ROW WHEN (false) EXECUTE FUNCTION tablerelay.capture_1();
CREATE TRIGGER tablerelay_1_row AFTER INSERT OR DELETE OR UPDATE ON public.items FOR EACH ROW EXECUTE FUNCTION tablerelay.capture_1();

ALTER TABLE public.items ENABLE REPLICA TRIGGER tablerelay_1_row;
CREATE TRIGGER tablerelay_1_truncate AFTER TRUNCATE ON public.items FOR EACH STATEMENT EXECUTE FUNCTION tablerelay.capture_1();

ALTER TABLE public.items ENABLE ALWAYS TRIGGER tablerelay_1_truncate;
CREATE TRIGGER tablerelay_1_update AFTER UPDATE ON public.items REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION tablerelay.capture_1();
REVOKE ALL ON FUNCTION tablerelay.capture_1() FROM PUBLIC;
REVOKE ALL ON FUNCTION tablerelay.named_1(relation regclass, attnum integer, address text[]) FROM PUBLIC;
