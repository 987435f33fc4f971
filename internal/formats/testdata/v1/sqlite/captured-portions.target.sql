CREATE TABLE tablerelay_checkpoints (
	key TEXT NOT NULL PRIMARY KEY,
	value TEXT NOT NULL,
	format INTEGER NOT NULL
);
CREATE TABLE "items" (
	"id" INTEGER PRIMARY KEY,
	"name" TEXT,
	"price" numeric(8,2),
	"note" TEXT
);
INSERT INTO "tablerelay_checkpoints" VALUES ('head/5cd35e789f78b35e7a72', '{"format":1,"revision":3,"consumer":"default -\u003e sqlite:target.db #mpqnimhxrqvf3dpn","position":{"snapshot":"0","serial":1,"token":"IHOT3BIM6OLD2OMPUZ4VLA4NSS"},"newest":{"snapshot":"0","serial":1,"token":"IHOT3BIM6OLD2OMPUZ4VLA4NSS"}}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('table/bd7d73c2e5fa43222c24', '{"format":1,"owner":{"source":"5WUPVW76UHBLLXXA5SBEZPXSXC","name":"default"},"place":"source","source":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"rules":{},"reads":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"design":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"chosen":{"name":"items"},"phase":"loading","created":true,"direct":true,"load":{"id":"ckansten5xqyfq26","cluster":"04c5e8b138343d0c8784","generation":"5GQWRRBXCVHVUPBZ5A2AH7FN5U","chunks":4,"estimate":16},"portions":"04c5e8b138343d0c8784","capture":{"lane":1,"name":{"name":"items"},"print":{"shape":"e1d41e7845a1785ce19f","triggers":"0773d818d6f0da84003e/1"}},"position":{"snapshot":"0","serial":1,"token":"IHOT3BIM6OLD2OMPUZ4VLA4NSS"}}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('plan/ckansten5xqyfq26', '[{"number":0,"range":{"where":{"sql":"\"id\" \u003c $1","args":["int64:5"]},"portable":["id"]},"rows":4,"bytes":637},{"number":1,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:5","int64:9"]},"portable":["id"]},"rows":4,"bytes":637},{"number":2,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:9","int64:13"]},"portable":["id"]},"rows":4,"bytes":637},{"number":3,"range":{"where":{"sql":"\"id\" \u003e= $1","args":["int64:13"]},"portable":["id"]},"rows":4,"bytes":637}]', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/ckansten5xqyfq26/3', '{"read":4,"written":4}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/ckansten5xqyfq26/1', '{"read":4,"written":4}', 1);
INSERT INTO "items" VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (6, 'item 6', 7.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (8, 'item 8', 10, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 17.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
