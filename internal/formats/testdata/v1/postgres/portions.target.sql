DO $$ BEGIN WHILE pg_current_xact_id() < '781' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE TABLE public.items (
    id integer NOT NULL,
    name text,
    price numeric(8,2),
    note text
);
CREATE TABLE tablerelay.checkpoints (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    format integer NOT NULL
);
INSERT INTO public.items VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (14, 'item 14', 17.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (16, 'item 16', 20.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (2, 'item 2', 2.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (4, 'item 4', 5.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO tablerelay.checkpoints VALUES ('head/bb2875762d0f3c924280', '{"format":1,"revision":3}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('plan/ejkkvbcoyn7esg5r', '[{"number":0,"range":{"where":{"sql":"ctid \u003c CAST($1 AS pg_catalog.tid)","args":["text:(1,0)"]},"storage":"16475/16475"},"rows":4,"bytes":8192},{"number":1,"range":{"where":{"sql":"ctid \u003e= CAST($1 AS pg_catalog.tid) AND ctid \u003c CAST($2 AS pg_catalog.tid)","args":["text:(1,0)","text:(2,0)"]},"storage":"16475/16475"},"rows":4,"bytes":8192},{"number":2,"range":{"where":{"sql":"ctid \u003e= CAST($1 AS pg_catalog.tid) AND ctid \u003c CAST($2 AS pg_catalog.tid)","args":["text:(2,0)","text:(3,0)"]},"storage":"16475/16475"},"rows":4,"bytes":8192},{"number":3,"range":{"where":{"sql":"ctid \u003e= CAST($1 AS pg_catalog.tid)","args":["text:(3,0)"]},"storage":"16475/16475"},"rows":4,"bytes":8192}]', 1);
INSERT INTO tablerelay.checkpoints VALUES ('table/718292b9152899416ec0', '{"format":1,"owner":{"source":"source","name":"default"},"place":"source@5432/","source":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"rules":{},"reads":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"design":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"chosen":{"schema":"public","name":"items"},"phase":"loading","created":true,"direct":true,"load":{"id":"ejkkvbcoyn7esg5r","cluster":"3f3aaf5b232b22a798dd","generation":"WDDC2CRM3QIMWG4WPMWDECNFZT","chunks":4,"estimate":16},"portions":"3f3aaf5b232b22a798dd"}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('chunk/ejkkvbcoyn7esg5r/3', '{"read":4,"written":4}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('chunk/ejkkvbcoyn7esg5r/0', '{"read":4,"written":4}', 1);
ALTER TABLE ONLY tablerelay.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (key);
