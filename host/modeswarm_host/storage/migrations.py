"""The database's tables, as the steps that make them."""

# Script n takes a database from version n to n + 1. A released script never changes.
MIGRATIONS = [
    """
    CREATE TABLE groups (name TEXT PRIMARY KEY, ledger TEXT NOT NULL);
    CREATE TABLE members (grp TEXT REFERENCES groups ON DELETE CASCADE, device TEXT, record TEXT NOT NULL,
                          PRIMARY KEY (grp, device));
    CREATE TABLE snapshots (grp TEXT, device TEXT, message BLOB NOT NULL, PRIMARY KEY (grp, device),
                            FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE TABLE events (grp TEXT REFERENCES groups ON DELETE CASCADE, n INTEGER, at REAL, kind TEXT, mode INTEGER,
                         other INTEGER, device TEXT, PRIMARY KEY (grp, n));
    CREATE TABLE stays (grp TEXT, n INTEGER, at REAL, device TEXT, mode INTEGER, PRIMARY KEY (grp, n),
                        FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE INDEX stays_of_device ON stays (grp, device, n);
    """,
    """
    CREATE TABLE evidence (grp TEXT, device TEXT, message BLOB NOT NULL, PRIMARY KEY (grp, device),
                           FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE TABLE history (grp TEXT, device TEXT, start REAL, end REAL, mode INTEGER, seconds REAL, starts INTEGER,
                          longest REAL, means BLOB, is_estimate INTEGER, PRIMARY KEY (grp, device, end, mode),
                          FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE) WITHOUT ROWID;
    CREATE TABLE alarms (id INTEGER PRIMARY KEY AUTOINCREMENT, grp TEXT, device TEXT, watch TEXT, start REAL, end REAL,
                         alarm TEXT NOT NULL, acknowledged INTEGER DEFAULT 0, note TEXT DEFAULT '',
                         UNIQUE (grp, device, start, watch),
                         FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE INDEX open_alarms ON alarms (grp, device) WHERE end IS NULL;
    CREATE TABLE notices (id INTEGER PRIMARY KEY AUTOINCREMENT, subject TEXT, text TEXT, due REAL,
                          sent_to TEXT DEFAULT '');
    CREATE INDEX notices_of_subject ON notices (subject, due);
    CREATE TABLE forgotten (grp TEXT, device TEXT, PRIMARY KEY (grp, device));
    """,
    """
    CREATE TABLE summed (grp TEXT, device TEXT, labelling TEXT, until REAL, PRIMARY KEY (grp, device),
                         FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE) WITHOUT ROWID;
    CREATE TABLE day_sums (grp TEXT, device TEXT, start REAL, mode INTEGER, seconds REAL, starts INTEGER, longest REAL,
                           energy REAL, is_estimate INTEGER, PRIMARY KEY (grp, device, start, mode),
                           FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE) WITHOUT ROWID;
    """,
    # Uploads are kept apart from feeds. `upload_files` finds the files of those that are already there.
    """
    ALTER TABLE history ADD COLUMN fingerprint INTEGER DEFAULT 0;
    ALTER TABLE day_sums ADD COLUMN relabelled REAL DEFAULT 0;
    ALTER TABLE notices ADD COLUMN is_trouble INTEGER DEFAULT 0;
    CREATE TABLE own_norms (grp TEXT, device TEXT, message BLOB NOT NULL, PRIMARY KEY (grp, device),
                            FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE TABLE uploads (grp TEXT, device TEXT, parts TEXT NOT NULL, is_learned INTEGER, snapshot BLOB, evidence BLOB,
                          PRIMARY KEY (grp, device), FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    INSERT INTO uploads SELECT grp, device, '[]', 0, snapshots.message, evidence.message
        FROM members LEFT JOIN snapshots USING (grp, device) LEFT JOIN evidence USING (grp, device)
        WHERE json_extract(record, '$.status.detail') = 'an uploaded recording';
    CREATE TABLE recorded (grp TEXT, device TEXT, start REAL, end REAL, mode INTEGER, seconds REAL, starts INTEGER,
                           longest REAL, means BLOB, is_estimate INTEGER, fingerprint INTEGER,
                           PRIMARY KEY (grp, device, end, mode),
                           FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE) WITHOUT ROWID;
    INSERT INTO recorded SELECT * FROM history WHERE (grp, device) IN (SELECT grp, device FROM uploads);
    DELETE FROM history WHERE (grp, device) IN (SELECT grp, device FROM uploads);
    DELETE FROM snapshots WHERE (grp, device) IN (SELECT grp, device FROM uploads);
    DELETE FROM evidence WHERE (grp, device) IN (SELECT grp, device FROM uploads);

    ALTER TABLE alarms RENAME TO old_alarms;
    DROP INDEX open_alarms;
    CREATE TABLE alarms (id INTEGER PRIMARY KEY AUTOINCREMENT, grp TEXT, device TEXT, watch TEXT, start REAL, end REAL,
                         alarm TEXT NOT NULL, acknowledged INTEGER DEFAULT 0, note TEXT DEFAULT '',
                         origin INTEGER NOT NULL, noted_from REAL, noted_to REAL,
                         FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    INSERT INTO alarms SELECT *, (grp, device) IN (SELECT grp, device FROM uploads), NULL, NULL FROM old_alarms;
    UPDATE alarms SET noted_from = start, noted_to = end WHERE acknowledged OR note != '';
    DROP TABLE old_alarms;
    CREATE INDEX alarms_of_device ON alarms (grp, device, origin, watch, start);
    CREATE INDEX open_alarms ON alarms (grp, device) WHERE end IS NULL;
    """,
    # The history becomes days. `upgrading` fills them, rewrites the records, and drops the tables of stays.
    """
    CREATE TABLE days (grp TEXT, device TEXT, day INTEGER, source TEXT, start REAL, end REAL, channels TEXT, stays BLOB,
                       PRIMARY KEY (grp, device, day, source),
                       FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE TABLE sums (grp TEXT, device TEXT, day INTEGER, interpretation INTEGER DEFAULT 0, totals BLOB, sums BLOB,
                       PRIMARY KEY (grp, device, day), FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE INDEX sums_by_interpretation ON sums (grp, device, day, interpretation);
    CREATE TABLE erased (grp TEXT, device TEXT, source TEXT, start REAL, end REAL);
    CREATE INDEX erased_of_device ON erased (grp, device, source);
    DROP TABLE summed;
    DROP TABLE day_sums;
    CREATE TABLE past_snapshots (grp TEXT, device TEXT, is_recorded INTEGER, snapshot BLOB NOT NULL, evidence BLOB,
                                 FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE INDEX past_snapshots_of_device ON past_snapshots (grp, device);
    INSERT INTO past_snapshots SELECT grp, device, 1, snapshot, evidence FROM uploads WHERE snapshot IS NOT NULL;
    ALTER TABLE uploads RENAME TO old_uploads;
    CREATE TABLE uploads (grp TEXT, device TEXT, parts TEXT NOT NULL, is_learned INTEGER, judged TEXT,
                          PRIMARY KEY (grp, device), FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    INSERT INTO uploads SELECT grp, device, parts, 0, '[null,null]' FROM old_uploads;
    DROP TABLE old_uploads;
    ALTER TABLE alarms ADD COLUMN judging INTEGER DEFAULT 0;
    ALTER TABLE alarms ADD COLUMN is_withdrawn INTEGER DEFAULT 0;
    UPDATE alarms SET origin = 1, is_withdrawn = 1 WHERE origin = 2;
    """,
    # Incidents are stored. Those of the alarms so far are made when the groups are first loaded.
    """
    CREATE TABLE incidents (id INTEGER PRIMARY KEY, grp TEXT, device TEXT, kind TEXT, start REAL, end REAL,
                            severity REAL, is_final INTEGER, record BLOB NOT NULL,
                            FOREIGN KEY (grp, device) REFERENCES members ON DELETE CASCADE);
    CREATE INDEX incidents_of_device ON incidents (grp, device, is_final, start);
    CREATE INDEX open_incidents ON incidents (grp, kind) WHERE end IS NULL;
    ALTER TABLE alarms ADD COLUMN incident INTEGER;
    CREATE INDEX alarms_by_start ON alarms (grp, device, start);
    CREATE INDEX unsorted_alarms ON alarms (grp, device, start) WHERE incident IS NULL;
    """,
]
