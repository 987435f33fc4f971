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
CREATE TABLE "tablerelay_cluster_sets" (
    generation text PRIMARY KEY, id text UNIQUE, format bigint NOT NULL, origin text NOT NULL, chunks blob NOT NULL);
CREATE TABLE "tablerelay_cluster_readers" (
    generation text NOT NULL, reader text NOT NULL, PRIMARY KEY (generation, reader));
CREATE TABLE "tablerelay_cluster_pointers" (
    generation text NOT NULL, chunk bigint NOT NULL, attempt text NOT NULL,
    portions bigint NOT NULL, row_count bigint NOT NULL, checksum text NOT NULL, PRIMARY KEY (generation, chunk));
CREATE TABLE "tablerelay_cluster" (
    generation text NOT NULL, chunk bigint NOT NULL, attempt text NOT NULL, portion bigint NOT NULL,
    data blob NOT NULL, PRIMARY KEY (generation, chunk, attempt, portion));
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
INSERT INTO "tablerelay_source" VALUES ('5WUPVW76UHBLLXXA5SBEZPXSXC');
INSERT INTO "tablerelay_buffers" VALUES ('log', 1);
INSERT INTO "tablerelay_buffer_consumers" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', '0', 0, '', 1799060866946019);
INSERT INTO "tablerelay_buffer_consumers" VALUES ('log', 'portions 04c5e8b138343d0c8784', '0', 0, '', 1799060866970691);
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', 1, 'IHOT3BIM6OLD2OMPUZ4VLA4NSS');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', 2, 'ER4L6TIYLP42FRQTTXBRSFNUE5');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', 3, 'NUL2FON7SBGJXX6CUR76LAS7RJ');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', 4, 'GGYQGHU424X3OE2UGH5C4QHTPH');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'default -> sqlite:target.db #mpqnimhxrqvf3dpn', 5, '6CLFMMWURY5FZNYWUSQJPU5GMH');
INSERT INTO "tablerelay_buffer_tokens" VALUES ('log', 'portions 04c5e8b138343d0c8784', 1, 'V3DH7B3UXJSULEUQYBD2EDU7EF');
INSERT INTO "tablerelay_log_active" VALUES (0, 0);
INSERT INTO "tablerelay_log_0" VALUES (1, 1, 2461409.9637389234, 1, 3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (2, 1, 2461409.9637389234, 1, 14, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (3, 1, 2461409.9637389933, 1, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (4, 1, 2461409.9637389933, 1, 100, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (5, 1, 2461409.9637390045, 1, 6, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (6, 1, 2461409.9637390045, 1, 15, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_log_0" VALUES (7, 1, 2461409.9637390161, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO "tablerelay_captures" VALUES (0, 1, '', '[]', '', 1);
INSERT INTO "tablerelay_captures" VALUES (1, 1, 'items', '["id"]', '0773d818d6f0da84003e', 1);
INSERT INTO "tablerelay_capture_users" VALUES (0, 'default -> sqlite:target.db #mpqnimhxrqvf3dpn');
INSERT INTO "tablerelay_capture_users" VALUES (0, 'portions 04c5e8b138343d0c8784');
INSERT INTO "tablerelay_capture_users" VALUES (1, 'default -> sqlite:target.db #mpqnimhxrqvf3dpn');
INSERT INTO "tablerelay_capture_users" VALUES (1, 'portions 04c5e8b138343d0c8784');
INSERT INTO "tablerelay_cluster_sets" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', '04c5e8b138343d0c8784', 1, '{"snapshot":"0","serial":1,"token":"V3DH7B3UXJSULEUQYBD2EDU7EF"}', X'018EC414F59D994DB0C848A89F7EA4489429DFAD208081384CD57010BAF719708328B52FFD40001401BD040092C81C1D60A9139402AD64A26F983494AAA2DB09A30E4A87A78231ADE4658BA2ACF23DA71C8A1E8C5018306730013BBD022FD94F9E16CC15D9CF4AEAEB25DF3C877B8698656A2971BDE4018B2453F41CEEA7D3CBF5CE6086D71A15D963F33C7E0F29E6AD3D371FAA5B7B76A2A5AF6DDFCC20A8E8160C0C00E761C2C59A01302F31E620D098035408E72EC66590888675F88E77F5BD8533');
INSERT INTO "tablerelay_cluster_readers" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 'fc72992d236489df147f');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 3, 'OQOO3U4LQS24RYR4KE2VM5VOA4', 1, 4, 'd4a66866c153e9fee7a0');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 1, 'FQJ3YP7X3NVB6532MC4K6ZYXTW', 1, 4, '39141ba66d42bcfce119');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 0, 'EYLFBHGUWDMVADKM6JELZZ62XW', 1, 4, '091916cbd78fbd87f394');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 2, 'TXWMLNPZZBC65TFMOKTRZGKILQ', 1, 4, 'fad0fa77cb992014be12');
INSERT INTO "tablerelay_cluster" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 3, 'OQOO3U4LQS24RYR4KE2VM5VOA4', 0, X'01A98200DE0866008445AA339550C7682E375D1C20BF79F0A0A62157E27128143228B52FFD40009601550200E40204011A05076974656D2031330200000000004030400590016974277320E2988320011C3480311E35C03220360128090090F845071057022882C100212440516583A90CD1422055C8');
INSERT INTO "tablerelay_cluster" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 0, 'EYLFBHGUWDMVADKM6JELZZ62XW', 0, X'01F47C9319270E66CC4EB0AF59F352E26E122B223629712D1EEDE97C97179F777428B52FFD40009201450200C40204010205066974656D203102000000000000F43F0590016974277320E2988320010432044006330E0834010A090010F7450764270194812C20BB11A098B2CC52266B20902A64');
INSERT INTO "tablerelay_cluster" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 1, 'FQJ3YP7X3NVB6532MC4K6ZYXTW', 0, X'01A8C8B0237FABB27360E96DBDE55ABE64E376B282F89ED353D17E38ACD7C8BCEF28B52FFD40009201450200C40204010A05066974656D20350200000000000019400590016974277320E2988320010C361E0E37802110380114090010F745076457022882C1402612A097B2CC52266B20902A64');
INSERT INTO "tablerelay_cluster" VALUES ('5GQWRRBXCVHVUPBZ5A2AH7FN5U', 2, 'TXWMLNPZZBC65TFMOKTRZGKILQ', 0, X'01A7C1857B817E8951B020FDD7F274026DA145F7F35F6DBB54C7C4B0EDF5C40AB228B52FFD40009501850200540304011205066974656D20390200000000008026400590016974277320E2988320011405076974656D20313000291631802B1832011E080010A545071057022882C18010129551AC32830781547902');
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
