-- A version of a job is one row, steps and findings included, so it replaces the last version all at once.
CREATE TABLE IF NOT EXISTS job_rows
(
    host         LowCardinality(String),
    repo         LowCardinality(String),
    run_id       String,
    attempt      UInt32,
    job_key      String,
    version      UInt64,
    origin       LowCardinality(String),
    workflow     LowCardinality(String),
    sha          String,
    branch       String,
    base_branch  LowCardinality(String),
    pr           Nullable(Int64),
    trigger      LowCardinality(String),
    run_url      String,
    job          String,
    job_id       String,
    job_url      String,
    runner       String,
    hardware     LowCardinality(String),
    result       LowCardinality(String),
    settled      Bool,
    partial      Bool,
    queued_at    Nullable(DateTime64(3, 'UTC')),
    started_at   DateTime64(3, 'UTC'),
    finished_at  Nullable(DateTime64(3, 'UTC')),
    analysis     LowCardinality(String),
    streams      Array(String),
    failed_tests Array(String) CODEC(ZSTD(1)),

    `steps.name`        Array(String),
    `steps.number`      Array(Nullable(Int64)),
    `steps.result`      Array(LowCardinality(String)),
    `steps.started_at`  Array(Nullable(DateTime64(3, 'UTC'))),
    `steps.finished_at` Array(Nullable(DateTime64(3, 'UTC'))),
    `steps.exit_code`   Array(Nullable(Int64)),

    `findings.id`        Array(String),
    `findings.category`  Array(LowCardinality(String)),
    `findings.signature` Array(String),
    `findings.generic`   Array(Bool),
    `findings.transient` Array(Bool),
    `findings.role`      Array(LowCardinality(String)),
    `findings.caused_by` Array(Nullable(String)),
    `findings.blame`     Array(LowCardinality(String)),
    `findings.rule`      Array(LowCardinality(String)),
    `findings.step`      Array(Nullable(String)),
    `findings.rank`      Array(Nullable(Int64)),
    `findings.stream`    Array(String),
    `findings.line`      Array(Int64),
    `findings.text`      Array(String) CODEC(ZSTD(1)),

    verdict   String CODEC(ZSTD(1)),  -- the whole event, as the event log encodes it
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (host, repo, run_id, attempt, job_key)
SETTINGS
    index_granularity = 1024,  -- reading one run's verdicts unpacks a whole granule of them
    fsync_after_insert = 1,
    fsync_part_directory = 1,
    min_rows_to_fsync_after_merge = 1,
    materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS jobs AS
SELECT
    host, repo, run_id, attempt, job_key, version, origin, workflow, sha, branch, base_branch, pr, trigger,
    run_url, job, job_id, job_url, runner, hardware, result, settled, partial,
    queued_at, started_at, finished_at, analysis, streams, failed_tests
FROM job_rows FINAL;

CREATE VIEW IF NOT EXISTS steps AS
SELECT
    host, repo, run_id, attempt, job_key, workflow, sha, branch, pr, job, job_url, runner, hardware,
    j.started_at AS job_started_at, position, s.name AS step, s.number AS number, s.result AS result,
    s.started_at AS started_at, s.finished_at AS finished_at, s.exit_code AS exit_code
FROM job_rows AS j FINAL
ARRAY JOIN steps AS s, arrayEnumerate(`steps.name`) AS position;

CREATE VIEW IF NOT EXISTS findings AS
SELECT
    host, repo, run_id, attempt, job_key, workflow, sha, branch, pr, job, job_url, runner, hardware,
    started_at AS job_started_at, result AS job_result, analysis, position,
    f.id AS id, f.category AS category, f.signature AS signature, f.generic AS generic,
    f.transient AS transient, f.role AS role, f.caused_by AS caused_by, f.blame AS blame, f.rule AS rule,
    f.step AS step, f.rank AS rank, f.stream AS stream, f.line AS line, f.text AS text
FROM job_rows FINAL
ARRAY JOIN findings AS f, arrayEnumerate(`findings.id`) AS position;

-- One row per attempt. max() picks what any of its jobs knows over the empty value of one that does not.
CREATE VIEW IF NOT EXISTS runs AS
SELECT
    host, repo, run_id, attempt,
    max(j.workflow) AS workflow, max(j.sha) AS sha, max(j.branch) AS branch,
    max(j.base_branch) AS base_branch, max(j.pr) AS pr, max(j.trigger) AS trigger, max(j.run_url) AS run_url,
    count() AS jobs,
    countIf(j.result IN ('failure', 'error', 'timeout')) AS failed_jobs,
    multiIf(
        failed_jobs > 0, 'failure',
        countIf(j.result = 'running') > 0, 'running',
        countIf(j.result = 'cancellation') > 0, 'cancellation',
        countIf(j.result = 'unknown') > 0, 'unknown',
        countIf(j.result = 'success') > 0, 'success',
        'skip'
    ) AS result,
    min(j.settled) AS settled,
    min(j.started_at) AS started_at,
    if(countIf(j.result = 'running') = 0, max(j.finished_at), NULL) AS finished_at
FROM job_rows AS j FINAL
GROUP BY host, repo, run_id, attempt;
