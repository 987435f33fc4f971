CREATE TABLE items (id integer PRIMARY KEY, name text UNIQUE, price numeric(8,2), note text);
CREATE TABLE "tablerelay_source" (id TEXT NOT NULL);
CREATE TABLE "tablerelay_buffers" (name TEXT PRIMARY KEY, format INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE "tablerelay_buffer_consumers" (
  buffer TEXT, name TEXT, snapshot TEXT NOT NULL, serial INTEGER NOT NULL, token TEXT NOT NULL, moved INTEGER NOT NULL,
  PRIMARY KEY (buffer, name)) WITHOUT ROWID;
CREATE TABLE "tablerelay_buffer_tokens" (
  buffer TEXT, consumer TEXT, serial INTEGER, token TEXT NOT NULL, PRIMARY KEY (buffer, consumer, serial)) WITHOUT ROWID;
CREATE TABLE "tablerelay_log_active" (pointer INTEGER NOT NULL, base INTEGER NOT NULL);
CREATE TABLE "tablerelay_log_0" (seq INTEGER PRIMARY KEY, lane INTEGER, at REAL, op INTEGER, k1, k2, k3, k4, k5, k6, k7, k8, k9, k10, k11, k12, k13, k14, k15, k16);
CREATE TABLE "tablerelay_log_1" (seq INTEGER PRIMARY KEY, lane INTEGER, at REAL, op INTEGER, k1, k2, k3, k4, k5, k6, k7, k8, k9, k10, k11, k12, k13, k14, k15, k16);
CREATE TABLE "tablerelay_captures" (
		  lane INTEGER PRIMARY KEY, format INTEGER NOT NULL, name TEXT NOT NULL, key TEXT NOT NULL,
		  seal TEXT NOT NULL, builds INTEGER NOT NULL);
CREATE TABLE "tablerelay_capture_users" (lane INTEGER, consumer TEXT, PRIMARY KEY (lane, consumer)) WITHOUT ROWID;
INSERT INTO "items" VALUES (0, 'new', NULL, NULL);
INSERT INTO "items" VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (3, 'item 3', 0.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (4, 'item 4', 5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (8, 'item 8', 10, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (10, 'item 10', 12.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (12, 'item 12', 15, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 0.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (100, 'item 2', 2.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "tablerelay_source" VALUES ('KXZJPH3AT5JHCE4OB43WZE3BVD');
INSERT INTO "tablerelay_buffers" VALUES ('log', 1);
INSERT INTO "tablerelay_buffer_consumers" VALUES ('log', 'default -> sqlite:target.db #xj346skev5jfyfii', '0', 0, '', 1799060866435182);
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #xj346skev5jfyfii', 1, '7EFVTA2QT2JTUFLWM3HIA57RTA');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #xj346skev5jfyfii', 2, 'EIYVPEZRMGKBYO5TSKNYHLXV7R');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #xj346skev5jfyfii', 3, 'YQDSI7G65GKHXA3L2MLNVGZK2H');
INSERT INTO "tablerelay_log_active" VALUES (0, 0);
INSERT INTO "tablerelay_log_0" VALUES (1, 1, 2461409.9637324535, 1, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (2, 1, 2461409.9637324535, 1, 14, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (3, 1, 2461409.9637325001, 1, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (4, 1, 2461409.9637325001, 1, 100, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (5, 1, 2461409.9637325578, 1, 6, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (6, 1, 2461409.9637325578, 1, 15, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (7, 1, 2461409.9637325695, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_captures" VALUES (0, 1, '', '[]', '', 1);
INSERT INTO "tablerelay_captures" VALUES (1, 1, 'items', '["id"]', '0773d818d6f0da84003e', 1);
INSERT INTO "tablerelay_capture_users" VALUES (0, 'default -> sqlite:target.db #xj346skev5jfyfii');
INSERT INTO "tablerelay_capture_users" VALUES (1, 'default -> sqlite:target.db #xj346skev5jfyfii');
CREATE VIEW "tablerelay_log_append" AS SELECT NULL AS "lane", NULL AS "at", NULL AS "op", NULL AS "k1", NULL AS "k2", NULL AS "k3", NULL AS "k4", NULL AS "k5", NULL AS "k6", NULL AS "k7", NULL AS "k8", NULL AS "k9", NULL AS "k10", NULL AS "k11", NULL AS "k12", NULL AS "k13", NULL AS "k14", NULL AS "k15", NULL AS "k16" WHERE 0;
CREATE INDEX "tablerelay_log_0_lane" ON "tablerelay_log_0" (lane);
CREATE TRIGGER "tablerelay_log_0_route" INSTEAD OF INSERT ON "tablerelay_log_append" WHEN (SELECT pointer FROM "tablerelay_log_active") & 1 = 0 BEGIN
  INSERT INTO "tablerelay_log_0" (seq, "lane", "at", "op", "k1", "k2", "k3", "k4", "k5", "k6", "k7", "k8", "k9", "k10", "k11", "k12", "k13", "k14", "k15", "k16")
  VALUES (coalesce((SELECT max(seq) FROM "tablerelay_log_0"), (SELECT base FROM "tablerelay_log_active")) + 1, NEW."lane", NEW."at", NEW."op", NEW."k1", NEW."k2", NEW."k3", NEW."k4", NEW."k5", NEW."k6", NEW."k7", NEW."k8", NEW."k9", NEW."k10", NEW."k11", NEW."k12", NEW."k13", NEW."k14", NEW."k15", NEW."k16");
END;
CREATE INDEX "tablerelay_log_1_lane" ON "tablerelay_log_1" (lane);
CREATE TRIGGER "tablerelay_log_1_route" INSTEAD OF INSERT ON "tablerelay_log_append" WHEN (SELECT pointer FROM "tablerelay_log_active") & 1 = 1 BEGIN
  INSERT INTO "tablerelay_log_1" (seq, "lane", "at", "op", "k1", "k2", "k3", "k4", "k5", "k6", "k7", "k8", "k9", "k10", "k11", "k12", "k13", "k14", "k15", "k16")
  VALUES (coalesce((SELECT max(seq) FROM "tablerelay_log_1"), (SELECT base FROM "tablerelay_log_active")) + 1, NEW."lane", NEW."at", NEW."op", NEW."k1", NEW."k2", NEW."k3", NEW."k4", NEW."k5", NEW."k6", NEW."k7", NEW."k8", NEW."k9", NEW."k10", NEW."k11", NEW."k12", NEW."k13", NEW."k14", NEW."k15", NEW."k16");
END;
CREATE TRIGGER tablerelay_1_insert AFTER INSERT ON "items" BEGIN
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, NEW."id" ;
END;
CREATE TRIGGER tablerelay_1_update AFTER UPDATE ON "items" BEGIN
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, OLD."id" ;
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, NEW."id" WHERE (NEW."id" IS NOT OLD."id" COLLATE BINARY OR typeof(NEW."id") <> typeof(OLD."id"));
END;
CREATE TRIGGER tablerelay_1_delete AFTER DELETE ON "items" BEGIN
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, OLD."id" ;
END;
CREATE TRIGGER tablerelay_1_before_insert BEFORE INSERT ON "items" BEGIN
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, other."id" FROM "items" AS other WHERE 1 AND other."name" = NEW."name";
END;
CREATE TRIGGER tablerelay_1_before_update BEFORE UPDATE ON "items" BEGIN
  INSERT INTO "tablerelay_log_append" (lane, at, op, k1) SELECT 1, julianday('now'), 1, other."id" FROM "items" AS other WHERE (NEW."name" IS NOT OLD."name" COLLATE BINARY OR typeof(NEW."name") <> typeof(OLD."name")) AND other."name" = NEW."name";
END;
CREATE TRIGGER tablerelay_1_witness AFTER UPDATE OF format ON "tablerelay_captures" WHEN 0 BEGIN SELECT 1; END;
