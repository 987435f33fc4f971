CREATE TABLE "items" (
	"id" INTEGER PRIMARY KEY,
	"name" TEXT,
	"price" numeric(8,2),
	"note" TEXT
);
CREATE TABLE tablerelay_checkpoints (
	key TEXT NOT NULL PRIMARY KEY,
	value TEXT NOT NULL,
	format INTEGER NOT NULL
);
INSERT INTO "items" VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (6, 'item 6', 7.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (8, 'item 8', 10, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 17.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "tablerelay_checkpoints" VALUES ('table/bd7d73c2e5fa43222c24', '{"format":1,"owner":{"source":"source","name":"default"},"place":"source","source":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"rules":{},"reads":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"design":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"chosen":{"name":"items"},"phase":"loading","created":true,"direct":true,"load":{"id":"7xmz2gmalfa7pljc","cluster":"b8e2235bd9dde7f7cd5f","generation":"OTRR4DXNW66DHRZD3ANQX6JXVV","chunks":4,"estimate":16},"portions":"b8e2235bd9dde7f7cd5f"}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('head/bb2875762d0f3c924280', '{"format":1,"revision":3}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('plan/7xmz2gmalfa7pljc', '[{"number":0,"range":{"where":{"sql":"\"id\" \u003c $1","args":["int64:5"]},"portable":["id"]},"rows":4,"bytes":637},{"number":1,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:5","int64:9"]},"portable":["id"]},"rows":4,"bytes":637},{"number":2,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:9","int64:13"]},"portable":["id"]},"rows":4,"bytes":637},{"number":3,"range":{"where":{"sql":"\"id\" \u003e= $1","args":["int64:13"]},"portable":["id"]},"rows":4,"bytes":637}]', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/7xmz2gmalfa7pljc/1', '{"read":4,"written":4}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/7xmz2gmalfa7pljc/3', '{"read":4,"written":4}', 1);
