DO $$ BEGIN WHILE pg_current_xact_id() < '780' LOOP COMMIT; END LOOP; END $$;
CREATE SCHEMA tablerelay;
CREATE TABLE public.items (
    id integer NOT NULL,
    name text,
    price numeric(8,2),
    note text
)
WITH (fillfactor='10');
CREATE TABLE tablerelay.cluster (
    generation text NOT NULL,
    chunk bigint NOT NULL,
    attempt text NOT NULL,
    portion bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY tablerelay.cluster ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE tablerelay.cluster_pointers (
    generation text NOT NULL,
    chunk bigint NOT NULL,
    attempt text NOT NULL,
    portions bigint NOT NULL,
    row_count bigint NOT NULL,
    checksum text NOT NULL
);
CREATE TABLE tablerelay.cluster_readers (
    generation text NOT NULL,
    reader text NOT NULL
);
CREATE TABLE tablerelay.cluster_sets (
    generation text NOT NULL,
    id text,
    format bigint NOT NULL,
    origin text NOT NULL,
    chunks bytea NOT NULL
);
INSERT INTO public.items VALUES (1, 'item 1', 1.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (2, 'item 2', 2.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (3, 'item 3', 3.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (4, 'item 4', 5.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (5, 'item 5', 6.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (6, 'item 6', 7.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (7, 'item 7', 8.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (8, 'item 8', 10.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (9, 'item 9', 11.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (10, 'item 10', 12.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (11, 'item 11', 13.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (12, 'item 12', 15.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (13, 'item 13', 16.25, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (14, 'item 14', 17.50, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (15, 'item 15', 18.75, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO public.items VALUES (16, 'item 16', 20.00, 'it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ it''s ☃ ');
INSERT INTO tablerelay.cluster VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 3, '2X4AY5E4VATBVYDMRQIM7LJO5J', 0, '\x01d96509bd0ae8c8165586625560f1a81576c10cd7d11ee21c84b418b9d2eafca028b52ffd400095019d0200b40304011a05076974656d203133050531362e32350590016974277320e2988320011c34050531372e35301e35050531382e37352036050532302e30300700104019102c0268044244504639ca107802a9e204');
INSERT INTO tablerelay.cluster VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 2, '5ATF3V76OHUBLBOK6AG6IXYKNQ', 0, '\x0141bdad46360bd5773b54611e054aa51511b8f46eb93591fd5283d1c5fc0c2e5428b52ffd40009401c50200240404011205066974656d2039050531312e32350590016974277320e2988320011405076974656d203130050531322e35301631050531332e37351832050531352e30300600104019102c0234a28c102228430509a44a1e');
INSERT INTO tablerelay.cluster VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 0, 'QSH6LMNF52G5GAIWDNHFWXMLHB', 0, '\x015ac25a83b166f4b7be1b02d4516e21c10a4264af553946d5c2d68dc4149b5c3f28b52ffd40008d01750200640304010205066974656d20310504312e32350590016974277320e29883200104320504322e353006330504332e373508340504352e3030070010400d643702a841762326a3c664321c81547102');
INSERT INTO tablerelay.cluster VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 1, 'LQL2KT3PIUJAGTAWWECICEFBMW', 0, '\x019dff342d5e1aeb1600e736a4ab7c1bf46c887df3d3e90665ebac00422be7c62e28b52ffd40008e017d0200640304010a05066974656d20350504362e32350590016974277320e2988320010c360504372e35300e370504382e37351038050531302e30070011a5450d643702a841762326a3c664321c81547102');
INSERT INTO tablerelay.cluster_pointers VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 3, '2X4AY5E4VATBVYDMRQIM7LJO5J', 1, 4, 'f0c513014616725fcd8c');
INSERT INTO tablerelay.cluster_pointers VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 2, '5ATF3V76OHUBLBOK6AG6IXYKNQ', 1, 4, '388717cd47c1b3a789ed');
INSERT INTO tablerelay.cluster_pointers VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 0, 'QSH6LMNF52G5GAIWDNHFWXMLHB', 1, 4, '8f28950a4edbff5c63c5');
INSERT INTO tablerelay.cluster_pointers VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', 1, 'LQL2KT3PIUJAGTAWWECICEFBMW', 1, 4, '07174a341d6753ffbb2e');
INSERT INTO tablerelay.cluster_readers VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', '3548b03a36a237bd86eb');
INSERT INTO tablerelay.cluster_sets VALUES ('WDDC2CRM3QIMWG4WPMWDECNFZT', '3f3aaf5b232b22a798dd', 1, '00000008-00000005-1 764:764: 764 {}', '\x013a99fe4a3d61ff3b0df4b051f5abda359c059c2cd73f9b5c33ccc129b793c31128b52ffd4000c401bd0500620a2422200d550044fffb4d363844ed9b26238b7ff9acb3ddbdb0846c7208804c7b222e20830f84f0bdb78f1d2030aca0dd5e8fc00df069d708e88bf0e9a29adfebc982284e205910c59ddf32ceaad2eff5fc68eb0cae105deff0a99cf1fb439a6a80aca85863b4201d58c330076024348c018b606b0a05264d353a9f7aa0b7f83d9b61718bdf3211e7b7f167430d8ac42d270d0003a7c810331848672031c08906e91924839a4c007487e6698c85f86284552eb04103');
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_name_key UNIQUE (name);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tablerelay.cluster
    ADD CONSTRAINT cluster_pkey PRIMARY KEY (generation, chunk, attempt, portion);
ALTER TABLE ONLY tablerelay.cluster_pointers
    ADD CONSTRAINT cluster_pointers_pkey PRIMARY KEY (generation, chunk);
ALTER TABLE ONLY tablerelay.cluster_readers
    ADD CONSTRAINT cluster_readers_pkey PRIMARY KEY (generation, reader);
ALTER TABLE ONLY tablerelay.cluster_sets
    ADD CONSTRAINT cluster_sets_id_key UNIQUE (id);
ALTER TABLE ONLY tablerelay.cluster_sets
    ADD CONSTRAINT cluster_sets_pkey PRIMARY KEY (generation);
