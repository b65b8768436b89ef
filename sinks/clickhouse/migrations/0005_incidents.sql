CREATE TABLE IF NOT EXISTS incident_rows
(
    host            LowCardinality(String),
    repo            LowCardinality(String),
    id              String,
    version         UInt64,
    updated_at      DateTime64(3, 'UTC'),
    opened_at       DateTime64(3, 'UTC'),
    resolved_at     Nullable(DateTime64(3, 'UTC')),
    mitigated_until Nullable(DateTime64(3, 'UTC')),
    status          LowCardinality(String),
    urgent          Bool,
    owner           String,
    kind            LowCardinality(String),
    category        LowCardinality(String),
    title           String,
    title_zh        String,
    workflow        LowCardinality(String),
    branch          LowCardinality(String),
    runner          String,
    signatures      Array(String),
    jobs            Array(String),
    prs             Array(Int64),
    last_good_sha   String,
    first_bad_sha   String,
    url             String,
    conclusion      String,
    fix             String,
    stored_at       DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (host, repo, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS incidents AS
SELECT * EXCEPT stored_at FROM incident_rows FINAL WHERE status != 'withdrawn';

-- `actor` is empty where firstfault itself acted. `status` is the incident's, afterwards.
CREATE TABLE IF NOT EXISTS incident_entry_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    incident  String,
    number    Int64,
    at        DateTime64(3, 'UTC'),
    action    LowCardinality(String),
    status    LowCardinality(String),
    actor     String,
    person    String,
    text      String,
    fix       String,
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, incident, number)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS incident_history AS
SELECT * EXCEPT stored_at FROM incident_entry_rows FINAL;

-- `incident` may also name a storm, a digest or a handover.
CREATE TABLE IF NOT EXISTS page_attempt_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    incident  String,
    at        DateTime64(3, 'UTC'),
    channel   LowCardinality(String),
    person    LowCardinality(String),
    action    LowCardinality(String),
    step      Int64,
    outcome   LowCardinality(String),
    detail    String,
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, incident, channel, person, at, action)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS page_attempts AS
SELECT * EXCEPT stored_at FROM page_attempt_rows FINAL;
