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
INSERT INTO "tablerelay_checkpoints" VALUES ('head/8e45524e81699255e1da', '{"format":1,"revision":2,"consumer":"default -\u003e sqlite:target.db #xj346skev5jfyfii","position":{"snapshot":"0","serial":1,"token":"7EFVTA2QT2JTUFLWM3HIA57RTA"},"newest":{"snapshot":"0","serial":1,"token":"7EFVTA2QT2JTUFLWM3HIA57RTA"}}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('table/bd7d73c2e5fa43222c24', '{"format":1,"owner":{"source":"KXZJPH3AT5JHCE4OB43WZE3BVD","name":"default"},"place":"source","source":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"rules":{},"reads":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"design":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"chosen":{"name":"items"},"phase":"loading","created":true,"direct":true,"load":{"id":"nf7lf5udyu7eed7f","chunks":4,"estimate":16},"capture":{"lane":1,"name":{"name":"items"},"print":{"shape":"e1d41e7845a1785ce19f","triggers":"0773d818d6f0da84003e/1"}},"position":{"snapshot":"0","serial":1,"token":"7EFVTA2QT2JTUFLWM3HIA57RTA"}}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('plan/nf7lf5udyu7eed7f', '[{"number":0,"range":{"where":{"sql":"\"id\" \u003c $1","args":["int64:5"]},"portable":["id"]},"rows":4,"bytes":637},{"number":1,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:5","int64:9"]},"portable":["id"]},"rows":4,"bytes":637},{"number":2,"range":{"where":{"sql":"\"id\" \u003e= $1 AND \"id\" \u003c $2","args":["int64:9","int64:13"]},"portable":["id"]},"rows":4,"bytes":637},{"number":3,"range":{"where":{"sql":"\"id\" \u003e= $1","args":["int64:13"]},"portable":["id"]},"rows":4,"bytes":637}]', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/nf7lf5udyu7eed7f/3', '{"read":4,"written":4}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('chunk/nf7lf5udyu7eed7f/0', '{"read":4,"written":4}', 1);
INSERT INTO "items" VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (2, 'item 2', 2.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (4, 'item 4', 5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 17.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
