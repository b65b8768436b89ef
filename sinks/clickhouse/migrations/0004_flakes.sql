ALTER TABLE job_rows
    ADD COLUMN IF NOT EXISTS knock_on_tests Array(String) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS retried_tests  Array(String) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS tests_reported UInt64;

-- The flake views read the jobs several times, so what they need of every job is kept as numbers.
-- A `slot` is one job of a workflow, and a `place` is a slot at one commit.
-- A pull request tests a merge, so it is a place apart.
ALTER TABLE job_rows
    ADD COLUMN IF NOT EXISTS slot UInt64 MATERIALIZED cityHash64(workflow, job, hardware),
    ADD COLUMN IF NOT EXISTS place UInt64 MATERIALIZED
        cityHash64(workflow, job, hardware, if(sha = '', run_id, lower(sha)), ifNull(pr, 0)),
    ADD COLUMN IF NOT EXISTS has_failed Bool MATERIALIZED result IN ('failure', 'error', 'timeout'),
    ADD COLUMN IF NOT EXISTS names_tests Bool MATERIALIZED notEmpty(failed_tests) OR notEmpty(retried_tests),
    -- A bare log may not show how its job ended, and still tell of tests.
    ADD COLUMN IF NOT EXISTS decided Bool MATERIALIZED settled AND (
        has_failed OR result = 'success' OR result = 'unknown' AND (tests_reported > 0 OR names_tests)),
    ADD COLUMN IF NOT EXISTS reports Array(UInt64) MATERIALIZED
        arrayMap(s -> cityHash64(run_id, attempt, s), if(tests_reported > 0, streams, [])),
    ADD COLUMN IF NOT EXISTS step_hashes Array(UInt64) MATERIALIZED arrayMap(n -> cityHash64(n), `steps.name`),
    ADD COLUMN IF NOT EXISTS steps_ended Array(UInt64) MATERIALIZED arrayDistinct(arrayFilter(
        (n, r) -> r IN ('success', 'failure', 'error', 'timeout'), step_hashes, `steps.result`)),
    ADD COLUMN IF NOT EXISTS steps_not_passed Array(UInt64) MATERIALIZED
        arrayFilter((n, r) -> r != 'success', step_hashes, `steps.result`);

-- A row holds thousands of tests, so that removing duplicates compares few keys.
CREATE TABLE IF NOT EXISTS test_result_rows
(
    host    LowCardinality(String),
    repo    LowCardinality(String),
    run_id  String,
    attempt UInt32,
    stream  String,
    part    UInt64,

    `tests.test`          Array(String) CODEC(ZSTD(1)),
    `tests.outcome`       Array(Enum8('passed' = 1, 'flaky' = 2, 'failed' = 3, 'skipped' = 4)),
    `tests.tries`         Array(UInt64) CODEC(T64, LZ4),
    `tests.seconds`       Array(Float32),
    `tests.retry_seconds` Array(Float32),

    -- What the rates need, so that they never read the names of tests that did not fail.
    ran     Array(UInt64) MATERIALIZED arrayMap(t -> cityHash64(t),
        arrayFilter((t, o) -> o != 'skipped', `tests.test`, `tests.outcome`)),
    skipped Array(UInt64) MATERIALIZED arrayMap(t -> cityHash64(t),
        arrayFilter((t, o) -> o = 'skipped', `tests.test`, `tests.outcome`)),
    failed  Array(UInt64) MATERIALIZED arrayMap(t -> cityHash64(t),
        arrayFilter((t, o) -> o = 'failed', `tests.test`, `tests.outcome`)),
    retries Map(UInt64, Float32) MATERIALIZED mapFromArrays(
        arrayMap(t -> cityHash64(t), arrayFilter((t, o) -> o = 'flaky', `tests.test`, `tests.outcome`)),
        arrayFilter((s, o) -> o = 'flaky', `tests.retry_seconds`, `tests.outcome`)),

    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, run_id, attempt, stream, part)
SETTINGS index_granularity = 256, fsync_after_insert = 1, fsync_part_directory = 1,
    materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS test_results AS
SELECT
    host, repo, run_id, attempt, stream, t.test AS test, toString(t.outcome) AS outcome, t.tries AS tries,
    t.seconds AS seconds, t.retry_seconds AS retry_seconds
FROM test_result_rows FINAL
ARRAY JOIN tests AS t;
