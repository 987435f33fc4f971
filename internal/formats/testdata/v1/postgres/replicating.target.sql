DO $$ BEGIN WHILE pg_current_xact_id() < '803' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE TABLE public.items (
    id integer NOT NULL,
    name text,
    price numeric(8,2),
    note text
);
CREATE TABLE public.tags (
    item integer NOT NULL,
    tag text NOT NULL
);
CREATE TABLE tablerelay.checkpoints (
    key text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL,
    format integer NOT NULL
);
INSERT INTO public.items VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (2, 'item 2', 2.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (4, 'item 4', 5.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (6, 'item 6', 7.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (8, 'item 8', 10.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (10, 'item 10', 12.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (12, 'item 12', 15.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (14, 'item 14', 17.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (16, 'item 16', 20.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (7, 'item 7', 8.75, 'applied');
INSERT INTO public.tags VALUES (1, 'a');
INSERT INTO public.tags VALUES (2, 'b');
INSERT INTO tablerelay.checkpoints VALUES ('table/718292b9152899416ec0', '{"format":1,"owner":{"source":"source","name":"default"},"place":"source@5432/","source":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"rules":{},"reads":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"design":{"name":{"schema":"public","name":"items"},"dialect":"postgres","columns":[{"name":"id","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"name","id":2,"type":"text","kind":"text"},{"name":"price","id":3,"type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","id":4,"type":"text","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"items_name_key","parts":[{"column":"name"}],"unique":true,"constraint":true}]},"chosen":{"schema":"public","name":"items"},"phase":"replicating","created":true,"load":{"id":"v5hf76rr5f7ocm2g","chunks":1,"estimate":16,"rows":16},"capture":{"lane":1,"name":{"schema":"public","name":"items"},"print":{"shape":"209b9480f3b879080071","triggers":"1747b6363b900abe9305","storage":{"file":16476,"toast":16479},"columns":[{"id":1,"name":"id","type":23,"version":760},{"id":2,"name":"name","type":25,"version":760},{"id":3,"name":"price","type":1700,"version":760},{"id":4,"name":"note","type":25,"version":760}]}}}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('head/bb2875762d0f3c924280', '{"format":1,"revision":10,"consumer":"default -\u003e postgres://localhost:5432/target #c7cj3tssags3nvpk","position":{"snapshot":"796:796:","serial":7,"token":"VBYDNVMMDAV5SVQ2PMNPMDMH45"},"newest":{"snapshot":"796:796:","serial":7,"token":"VBYDNVMMDAV5SVQ2PMNPMDMH45"},"appliedAt":"2027-01-04T21:02:12.297049636Z","applied":1,"busy":15778934}', 1);
INSERT INTO tablerelay.checkpoints VALUES ('table/6318068049a7ef2b6723', '{"format":1,"owner":{"source":"source","name":"default"},"place":"source@5432/","source":{"name":{"schema":"public","name":"tags"},"dialect":"postgres","columns":[{"name":"item","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"tag","id":2,"type":"text","kind":"text","notNull":true}],"key":["item","tag"],"indexes":[{"name":"tags_pkey","parts":[{"column":"item"},{"column":"tag"}],"primary":true,"unique":true,"constraint":true}]},"rules":{},"reads":[{"name":"item","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"tag","id":2,"type":"text","kind":"text","notNull":true}],"design":{"name":{"schema":"public","name":"tags"},"dialect":"postgres","columns":[{"name":"item","id":1,"type":"integer","kind":"integer","notNull":true},{"name":"tag","id":2,"type":"text","kind":"text","notNull":true}],"key":["item","tag"],"indexes":[{"name":"tags_pkey","parts":[{"column":"item"},{"column":"tag"}],"primary":true,"unique":true,"constraint":true}]},"chosen":{"schema":"public","name":"tags"},"phase":"replicating","created":true,"load":{"id":"stkqcl5zbo4i75cu","chunks":1,"estimate":2,"rows":2},"capture":{"lane":2,"name":{"schema":"public","name":"tags"},"print":{"shape":"ddf152b37450cb79c9da","triggers":"9ff6dc9f001301cd77f0","storage":{"file":16485,"toast":16488},"columns":[{"id":1,"name":"item","type":23,"version":764},{"id":2,"name":"tag","type":25,"version":764}]}},"position":{"snapshot":"790:790:","serial":6,"token":"5BXUPRI53S5DUPYFCQICPHB3EA"}}', 1);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_name_key UNIQUE (name);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (item, tag);
ALTER TABLE ONLY tablerelay.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (key);
