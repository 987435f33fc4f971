DO $$ BEGIN WHILE pg_current_xact_id() < '755' LOOP COMMIT; END LOOP; END $$;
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
INSERT INTO public.items VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (10, 'item 10', 12.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (12, 'item 12', 15.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO tablerelay.checkpoints VALUES ('head/bb2875762d0f3c924280', '{"format":1,"revision":2,"consumer":"default -\u003e postgres://localhost:5432/target #ocsxalkg5miuwr3a","position":{"snapshot":"745:745:","serial":1,"token":"3FDECSFBPKM25J5X4CHYH2SSTJ"},"newest":{"snapshot":"745:745:","serial":1,"token":"3FDECSFBPKM25J5X4CHYH2SSTJ"}}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('plan/fb7whrej2l5zgjxn', '[{"number":0,"range":{"where":{"sql":"\"id\" \u003c $1","args":["int64:5"]},"portable":["id"]},"rows":4,"bytes":8192},{"number":1,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:5","int64:9"]},"portable":["id"]},"rows":4,"bytes":8192},{"number":2,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:9","int64:13"]},"portable":["id"]},"rows":4,"bytes":8192},{"number":3,"range":{"where":{"sql":"\"id\" \u003e= $1","args":["int64:13"]},"portable":["id"]},"rows":4,"bytes":8192}]', 1);
INSERT INTO tablerelay.checkpoints VALUES ('table/718292b9152899416ec0', '{"format":1,"owner":{"source":"source","name":"default"},"place":"source@5432/","source":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"rules":{},"reads":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"design":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"chosen":{"schema":"public","name":"items"},"phase":"loading","created":true,"direct":true,"load":{"id":"fb7whrej2l5zgjxn","chunks":4,"estimate":16},"capture":{"lane":1,"name":{"schema":"public","name":"items"},"print":{"shape":"82df07f1f35862bd79c3","triggers":"8823a3ba29300b6a917a","storage":{"file":16386,"toast":16389},"columns":[{"id":1,"name":"id","type":23,"version":735},{"id":2,"name":"name","type":25,"version":735},{"id":3,"name":"price","type":1700,"version":735},{"id":4,"name":"note","type":25,"version":735}]}},"position":{"snapshot":"745:745:","serial":1,"token":"3FDECSFBPKM25J5X4CHYH2SSTJ"}}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('chunk/fb7whrej2l5zgjxn/3', '{"read":4,"written":4}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('chunk/fb7whrej2l5zgjxn/2', '{"read":4,"written":4}', 1);
ALTER TABLE ONLY tablerelay.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (key);
