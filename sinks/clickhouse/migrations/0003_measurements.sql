-- Loss checks and KPIs are part of a job's row, so that a later version can withdraw them.
ALTER TABLE job_rows
    ADD COLUMN IF NOT EXISTS `losses.step`             Array(Nullable(String)),
    ADD COLUMN IF NOT EXISTS `losses.case`             Array(String),
    ADD COLUMN IF NOT EXISTS `losses.hardware`         Array(String),
    ADD COLUMN IF NOT EXISTS `losses.verdict`          Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS `losses.final`            Array(Bool),
    ADD COLUMN IF NOT EXISTS `losses.compared`         Array(Int64),
    ADD COLUMN IF NOT EXISTS `losses.mismatched`       Array(Int64),
    ADD COLUMN IF NOT EXISTS `losses.first_mismatch`   Array(Nullable(Int64)),
    ADD COLUMN IF NOT EXISTS `losses.max_abs_diff`     Array(Float64),
    ADD COLUMN IF NOT EXISTS `losses.max_rel_diff`     Array(Float64),
    ADD COLUMN IF NOT EXISTS `losses.baseline_branch`  Array(String),
    ADD COLUMN IF NOT EXISTS `losses.baseline_version` Array(Nullable(Int64)),
    ADD COLUMN IF NOT EXISTS `losses.stream`           Array(String),
    ADD COLUMN IF NOT EXISTS `losses.line`             Array(Int64),
    ADD COLUMN IF NOT EXISTS `losses.training`         Array(Int64),

    ADD COLUMN IF NOT EXISTS `kpis.series_id` Array(String),
    ADD COLUMN IF NOT EXISTS `kpis.name`      Array(String),
    ADD COLUMN IF NOT EXISTS `kpis.step`      Array(Nullable(String)),
    ADD COLUMN IF NOT EXISTS `kpis.source`    Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS `kpis.unit`      Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS `kpis.value`     Array(Float64),
    ADD COLUMN IF NOT EXISTS `kpis.level`     Array(Nullable(Float64)),
    ADD COLUMN IF NOT EXISTS `kpis.better`    Array(LowCardinality(Nullable(String))),
    ADD COLUMN IF NOT EXISTS `kpis.threshold` Array(Float64),
    ADD COLUMN IF NOT EXISTS `kpis.active`    Array(Bool);

CREATE VIEW IF NOT EXISTS loss_checks AS
SELECT
    host, repo, run_id, attempt, job_key, workflow, sha, branch, pr, job, job_url, runner,
    started_at AS job_started_at, result AS job_result,
    l.step AS step, l.`case` AS case_name, l.hardware AS hardware, l.verdict AS verdict,
    l.`final` AS is_final, l.compared AS compared, l.mismatched AS mismatched,
    l.first_mismatch AS first_mismatch, l.max_abs_diff AS max_abs_diff, l.max_rel_diff AS max_rel_diff,
    l.baseline_branch AS baseline_branch, l.baseline_version AS baseline_version,
    l.stream AS stream, l.line AS line, l.training AS training
FROM job_rows FINAL
ARRAY JOIN losses AS l;

CREATE VIEW IF NOT EXISTS kpi_values AS
SELECT
    host, repo, run_id, attempt, job_key, workflow, sha, branch, pr, job, job_url, runner, hardware,
    started_at AS job_started_at,
    k.series_id AS series_id, k.name AS name, k.step AS step, k.source AS source, k.unit AS unit,
    k.value AS value, k.level AS level, k.better AS better, k.threshold AS threshold, k.active AS active
FROM job_rows FINAL
ARRAY JOIN kpis AS k;

-- Of two prints of one training step, the later line wins.
CREATE TABLE IF NOT EXISTS loss_point_rows
(
    host             LowCardinality(String),
    repo             LowCardinality(String),
    run_id           String,
    attempt          UInt32,
    stream           String,
    case_name        LowCardinality(String),
    training         Int64,
    training_step    Int64 CODEC(Delta, ZSTD(1)),
    line             UInt64 CODEC(Delta, ZSTD(1)),
    hardware         LowCardinality(String),
    metric           LowCardinality(String),
    value            Float64,
    baseline_value   Nullable(Float64),
    baseline_version Nullable(Int64),
    stored_at        DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(line)
ORDER BY (host, repo, run_id, attempt, stream, case_name, training, training_step)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS loss_points AS
SELECT * EXCEPT stored_at FROM loss_point_rows FINAL;

CREATE TABLE IF NOT EXISTS baseline_change_rows
(
    host        LowCardinality(String),
    repo        LowCardinality(String),
    branch      LowCardinality(String),
    case_name   String,
    hardware    String,
    version     Int64,
    at          DateTime64(3, 'UTC'),
    origin      LowCardinality(String),
    action      LowCardinality(String),
    changed_by  String,
    pr          Nullable(Int64),
    sha         String,
    reason      String,
    environment String,
    digest      String,
    steps       Int64,
    last_loss   Float64,
    stored_at   DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, branch, case_name, hardware, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS baseline_changes AS
SELECT * EXCEPT stored_at FROM baseline_change_rows FINAL;

-- A silence is a change of the kind 'silence', with a last good run and no first bad one.
CREATE TABLE IF NOT EXISTS kpi_change_rows
(
    host          LowCardinality(String),
    repo          LowCardinality(String),
    series_id     String,
    id            String,
    version       UInt64,
    updated_at    DateTime64(3, 'UTC'),
    origin        LowCardinality(String),
    branch        LowCardinality(String),
    workflow      LowCardinality(String),
    job           String,
    hardware      LowCardinality(String),
    step          Nullable(String),
    name          String,
    unit          LowCardinality(String),
    kind          LowCardinality(String),
    status        LowCardinality(String),
    cause         LowCardinality(String),
    runner        String,
    level_before  Nullable(Float64),
    level_after   Nullable(Float64),
    gradual       Bool,
    last_good_sha String,
    last_good_run String,
    first_bad_sha String,
    first_bad_run String,
    started_at    DateTime64(3, 'UTC'),
    recovered_at  Nullable(DateTime64(3, 'UTC')),
    accepted_by   String,
    stored_at     DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (host, repo, series_id, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS kpi_changes AS
SELECT * EXCEPT stored_at FROM kpi_change_rows FINAL WHERE status != 'withdrawn';
