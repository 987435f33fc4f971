CREATE TABLE items (id integer PRIMARY KEY, name text UNIQUE, price numeric(8,2), note text);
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
INSERT INTO "items" VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (2, 'item 2', 2.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (4, 'item 4', 5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (6, 'item 6', 7.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (8, 'item 8', 10, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (10, 'item 10', 12.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (12, 'item 12', 15, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (14, 'item 14', 17.5, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "items" VALUES (16, 'item 16', 20, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO "tablerelay_cluster_sets" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 'b8e2235bd9dde7f7cd5f', 1, 'e18cf31698a6f2e6b74f', X'01154A25DA42E50D073877D2B47F310DC1A8ACFAD7CD9549AA64AC7AE43C5E664A28B52FFD40001401BD040092C81C1D60A9139402AD64A26F983494AAA2DB09A30E4A87A78231ADE4658BA2ACF23DA71C8A1E8C5018306730013BBD022FD94F9E16CC15D9CF4AEAEB25DF3C877B8698656A2971BDE4018B2453F41CEEA7D3CBF5CE6086D71A15D963F33C7E0F29E6AD3D371FAA5B7B76A2A5AF6DDFCC20A8E8160C0C00E761C2C59A01302F31E620D098035408E72EC66590888675F88E77F5BD8533');
INSERT INTO "tablerelay_cluster_readers" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 'fc72992d236489df147f');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 1, 'QHZFQNCHB5JHUZ3HOSFFWWKRKR', 1, 4, '785928b5554fbc519843');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 3, 'CDJZKKM5XRFQXJNJDYF2LMPZQX', 1, 4, 'd9d8382e3fe26fdec650');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 2, 'ONBJIPGB2MBJBJMBHJOQY74STC', 1, 4, '90539fa3ea5c43f45ae1');
INSERT INTO "tablerelay_cluster_pointers" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 0, 'VY6F4VHAPZ44S3A4WPYA6OTJWM', 1, 4, 'da7a81f9cd4cc3062e93');
INSERT INTO "tablerelay_cluster" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 1, 'QHZFQNCHB5JHUZ3HOSFFWWKRKR', 0, X'0136C2F395888E76D2067AB9FBF4C504BADDB84A67BA382D46032FB6B48A494BBF28B52FFD40009201450200C40204010A05066974656D20350200000000000019400590016974277320E2988320010C361E0E37802110380114090010F745076457022882C1402612A097B2CC52266B20902A64');
INSERT INTO "tablerelay_cluster" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 3, 'CDJZKKM5XRFQXJNJDYF2LMPZQX', 0, X'012DB94F6BE8C8411D71972A4638329D36E0394E0D71608834C83E8AB7E07D24B728B52FFD40009601550200E40204011A05076974656D2031330200000000004030400590016974277320E2988320011C3480311E35C03220360128090090F845071057022882C100212440516583A90CD1422055C8');
INSERT INTO "tablerelay_cluster" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 2, 'ONBJIPGB2MBJBJMBHJOQY74STC', 0, X'013CE423BB481FC73CDC36031F5003903368AB87E3484621828E6B3580EC49FC4228B52FFD40009501850200540304011205066974656D20390200000000008026400590016974277320E2988320011405076974656D20313000291631802B1832011E080010A545071057022882C18010129551AC32830781547902');
INSERT INTO "tablerelay_cluster" VALUES ('OTRR4DXNW66DHRZD3ANQX6JXVV', 0, 'VY6F4VHAPZ44S3A4WPYA6OTJWM', 0, X'01AB74C54905B9447C8158AC118328D1650A5A2F37DB5F38864F034D465F34433828B52FFD40009201450200C40204010205066974656D203102000000000000F43F0590016974277320E2988320010432044006330E0834010A090010F7450764270194812C20BB11A098B2CC52266B20902A64');
