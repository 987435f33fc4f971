CREATE TABLE "tablerelay_buffers" (name TEXT PRIMARY KEY, format INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE "tablerelay_buffer_consumers" (
  buffer TEXT, name TEXT, snapshot TEXT NOT NULL, serial INTEGER NOT NULL, token TEXT NOT NULL, moved INTEGER NOT NULL,
  PRIMARY KEY (buffer, name)) WITHOUT ROWID;
CREATE TABLE "tablerelay_buffer_tokens" (
  buffer TEXT, consumer TEXT, serial INTEGER, token TEXT NOT NULL, PRIMARY KEY (buffer, consumer, serial)) WITHOUT ROWID;
CREATE TABLE "tablerelay_queue_events_active" (pointer INTEGER NOT NULL, base INTEGER NOT NULL);
CREATE TABLE "tablerelay_queue_events_0" (seq INTEGER PRIMARY KEY, lane INTEGER, enqueued INTEGER NOT NULL, kind TEXT NOT NULL, recipient TEXT, payload BLOB NOT NULL);
CREATE TABLE "tablerelay_queue_events_1" (seq INTEGER PRIMARY KEY, lane INTEGER, enqueued INTEGER NOT NULL, kind TEXT NOT NULL, recipient TEXT, payload BLOB NOT NULL);
CREATE TABLE "tablerelay_queue_events_settings" (id integer PRIMARY KEY, emptying text NOT NULL);
CREATE TABLE "tablerelay_queue_events_subscribers" (
  name text PRIMARY KEY, settings text NOT NULL, paused bigint NOT NULL,
  version bigint NOT NULL, progress text NOT NULL, processed bigint NOT NULL);
CREATE TABLE "tablerelay_queue_events_dead" (
  subscriber text, id bigint, kind text NOT NULL, payload blob NOT NULL, enqueued bigint NOT NULL,
  failed bigint NOT NULL, error text NOT NULL, PRIMARY KEY (subscriber, id));
CREATE TABLE "tablerelay_queue_events_failures" (subscriber text, failed bigint, error text NOT NULL, PRIMARY KEY (subscriber, failed));
CREATE TABLE "tablerelay_queue_events_runs" (subscriber text, width integer, slot bigint, runs bigint NOT NULL, failed bigint NOT NULL, packages bigint NOT NULL, entries bigint NOT NULL, calls bigint NOT NULL, set_aside bigint NOT NULL, reading bigint NOT NULL, handling bigint NOT NULL, emptying bigint NOT NULL, running bigint NOT NULL, PRIMARY KEY (subscriber, width, slot));
INSERT INTO "tablerelay_buffers" VALUES ('queue_events', 1);
INSERT INTO "tablerelay_buffer_consumers" VALUES ('queue_events', 'mailer', '0', 0, '', 1799060866788753);
INSERT INTO "tablerelay_queue_events_active" VALUES (0, 0);
INSERT INTO "tablerelay_queue_events_0" VALUES (1, 0, 1799060866791420, 'event', NULL, X'64656C697665726564');
INSERT INTO "tablerelay_queue_events_0" VALUES (2, 0, 1799060866792069, 'event', NULL, X'72656675736564');
INSERT INTO "tablerelay_queue_events_0" VALUES (3, 0, 1799060866792852, 'event', NULL, X'696E746572727570746564');
INSERT INTO "tablerelay_queue_events_0" VALUES (4, 0, 1799060866795866, 'event', NULL, X'00FF');
INSERT INTO "tablerelay_queue_events_0" VALUES (5, 0, 1799060866803763, 'event', NULL, X'77616974696E67');
INSERT INTO "tablerelay_queue_events_settings" VALUES (1, 'truncate');
INSERT INTO "tablerelay_queue_events_subscribers" VALUES ('mailer', '{"packageSize":1,"delay":0,"maxAttempts":1}', 0, 1799060866788756, '{"until":{"snapshot":"4"},"after":2,"last":4}', 1799060866798030);
INSERT INTO "tablerelay_queue_events_dead" VALUES ('mailer', 2, 'event', X'72656675736564', 1799060866792069, 1799060866799203, 'no such template');
INSERT INTO "tablerelay_queue_events_failures" VALUES ('mailer', 1799060866799692, 'no such template');
INSERT INTO "tablerelay_queue_events_failures" VALUES ('mailer', 1799060866803329, 'deliver to subscriber "mailer" of queue "events": stop');
INSERT INTO "tablerelay_queue_events_runs" VALUES ('mailer', 1, 1799060866, 1, 1, 1, 1, 3, 1, 1192031, 4699, 311, 6411050);
CREATE VIEW "tablerelay_queue_events_append" AS SELECT NULL AS "lane", NULL AS "enqueued", NULL AS "kind", NULL AS "recipient", NULL AS "payload" WHERE 0;
CREATE INDEX "tablerelay_queue_events_0_lane" ON "tablerelay_queue_events_0" (lane);
CREATE TRIGGER "tablerelay_queue_events_0_route" INSTEAD OF INSERT ON "tablerelay_queue_events_append" WHEN (SELECT pointer FROM "tablerelay_queue_events_active") & 1 = 0 BEGIN
  INSERT INTO "tablerelay_queue_events_0" (seq, "lane", "enqueued", "kind", "recipient", "payload")
  VALUES (coalesce((SELECT max(seq) FROM "tablerelay_queue_events_0"), (SELECT base FROM "tablerelay_queue_events_active")) + 1, NEW."lane", NEW."enqueued", NEW."kind", NEW."recipient", NEW."payload");
END;
CREATE INDEX "tablerelay_queue_events_1_lane" ON "tablerelay_queue_events_1" (lane);
CREATE TRIGGER "tablerelay_queue_events_1_route" INSTEAD OF INSERT ON "tablerelay_queue_events_append" WHEN (SELECT pointer FROM "tablerelay_queue_events_active") & 1 = 1 BEGIN
  INSERT INTO "tablerelay_queue_events_1" (seq, "lane", "enqueued", "kind", "recipient", "payload")
  VALUES (coalesce((SELECT max(seq) FROM "tablerelay_queue_events_1"), (SELECT base FROM "tablerelay_queue_events_active")) + 1, NEW."lane", NEW."enqueued", NEW."kind", NEW."recipient", NEW."payload");
END;
