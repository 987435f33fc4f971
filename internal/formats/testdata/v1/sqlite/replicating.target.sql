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
CREATE TABLE "tags" (
	"item" INTEGER,
	"tag" TEXT,
	PRIMARY KEY ("item", "tag")
);
INSERT INTO "tablerelay_checkpoints" VALUES ('head/df4a4bdae7a2bb9418ab', '{"format":1,"revision":10,"consumer":"default -\u003e sqlite:target.db #niph7ggadg32gzgv","position":{"snapshot":"3","serial":7,"token":"QMT2B2O5YQYMZJUTYYFC64EXHU"},"newest":{"snapshot":"3","serial":7,"token":"QMT2B2O5YQYMZJUTYYFC64EXHU"},"appliedAt":"2027-01-04T11:07:46.737533578Z","applied":1,"busy":11077736}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('table/bd7d73c2e5fa43222c24', '{"format":1,"owner":{"source":"M7X5WWHGE5MNPBIIU4ZSCFR5OD","name":"default"},"place":"source","source":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"rules":{},"reads":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"design":{"name":{"name":"items"},"dialect":"sqlite","columns":[{"name":"id","type":"INTEGER","kind":"integer","notNull":true},{"name":"name","type":"TEXT","kind":"text"},{"name":"price","type":"numeric(8,2)","kind":"decimal","precision":8,"scale":2},{"name":"note","type":"TEXT","kind":"text"}],"key":["id"],"indexes":[{"name":"items_pkey","parts":[{"column":"id"}],"primary":true,"unique":true,"constraint":true},{"name":"sqlite_autoindex_items_1","parts":[{"column":"name"}],"unique":true,"constraint":true}],"rowID":"id"},"chosen":{"name":"items"},"phase":"replicating","created":true,"load":{"id":"ua3sidwbwz3mq2kg","chunks":1,"estimate":16,"rows":16},"capture":{"lane":1,"name":{"name":"items"},"print":{"shape":"e1d41e7845a1785ce19f","triggers":"0773d818d6f0da84003e/1"}}}', 1);
INSERT INTO "tablerelay_checkpoints" VALUES ('table/4040f36f226eb43ba2d7', '{"format":1,"owner":{"source":"M7X5WWHGE5MNPBIIU4ZSCFR5OD","name":"default"},"place":"source","source":{"name":{"name":"tags"},"dialect":"sqlite","columns":[{"name":"item","type":"INTEGER","kind":"integer"},{"name":"tag","type":"TEXT","kind":"text"}],"key":["item","tag"],"indexes":[{"name":"sqlite_autoindex_tags_1","parts":[{"column":"item"},{"column":"tag"}],"primary":true,"unique":true,"constraint":true}],"rowID":"rowid"},"rules":{},"reads":[{"name":"item","type":"INTEGER","kind":"integer"},{"name":"tag","type":"TEXT","kind":"text"}],"design":{"name":{"name":"tags"},"dialect":"sqlite","columns":[{"name":"item","type":"INTEGER","kind":"integer"},{"name":"tag","type":"TEXT","kind":"text"}],"key":["item","tag"],"indexes":[{"name":"sqlite_autoindex_tags_1","parts":[{"column":"item"},{"column":"tag"}],"primary":true,"unique":true,"constraint":true}],"rowID":"rowid"},"chosen":{"name":"tags"},"phase":"replicating","created":true,"load":{"id":"4yy4ryw6y5od3ip3","chunks":1,"estimate":2,"rows":2},"capture":{"lane":2,"name":{"name":"tags"},"print":{"shape":"6f3c1c12a42eb45be0ab","triggers":"4e31fdb444e4c16a7599/1"}},"position":{"snapshot":"0","serial":6,"token":"ZX24LMM33CF7CR2T4YB4PV6EZ6"}}', 1);
INSERT INTO "items" VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (2, 'item 2', 2.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (4, 'item 4', 5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (6, 'item 6', 7.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (7, 'item 7', 8.75, 'applied');
INSERT INTO "items" VALUES (8, 'item 8', 10, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (10, 'item 10', 12.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (12, 'item 12', 15, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 17.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "tags" VALUES (1, 'a');
INSERT INTO "tags" VALUES (2, 'b');
CREATE UNIQUE INDEX "items_name_key" ON "items" ("name");
