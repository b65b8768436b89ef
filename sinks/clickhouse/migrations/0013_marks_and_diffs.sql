-- What one person last said of one finding on a run's page, with the finding as it stood then.
CREATE TABLE IF NOT EXISTS mark_rows
(
    host           LowCardinality(String),
    repo           LowCardinality(String),
    run_id         String,
    attempt        UInt32,
    finding        String,
    author         String,
    at             DateTime64(3, 'UTC'),
    mark           LowCardinality(String),
    right_category String,
    right_blame    String,
    note           String,
    pr             Nullable(Int64),
    category       String,
    rule           String,
    blame          String,
    analysis       String,
    workflow       String,
    job            String,
    url            String,
    text           String,
    excerpt        Array(String),
    stored_at      DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(at)
ORDER BY (host, repo, run_id, attempt, finding, author)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS marks AS
SELECT * EXCEPT stored_at FROM mark_rows FINAL WHERE mark != 'none';

-- "Right" counts as a thumb up, and "wrong" as a correction.
CREATE OR REPLACE VIEW judgements AS
SELECT host, repo, toNullable(pr) AS pr, at, 'vote' AS source, toBool(vote > 0) AS is_right,
    cityHash64(pr, finding, voter) AS voice, finding, category, rule, analysis, workflow, job, url
FROM votes WHERE vote != 0 AND causes > 0
UNION ALL
SELECT host, repo, toNullable(pr) AS pr, at, 'correction' AS source, false AS is_right,
    cityHash64(pr, finding, author) AS voice, finding, category, rule, analysis, workflow, job, url
FROM corrections WHERE status = 'counted'
UNION ALL
SELECT host, repo, pr, at, if(is_right, 'vote', 'correction') AS source, toBool(mark = 'right') AS is_right,
    cityHash64(ifNull(pr, 0), finding, author) AS voice, finding, category, rule, analysis, workflow, job, url
FROM marks
UNION ALL
SELECT host, repo, pr, at, 'outcome' AS source, is_right,
    cityHash64(job_key, finding) AS voice, finding, category, rule, analysis, workflow, job, url
FROM outcomes;

-- `pr` is 0 for a branch's own run, and `version` for a finding that was disputed only on its page.
CREATE OR REPLACE VIEW disputes AS
SELECT
    host, repo, pr, finding, max(d.at) AS at,
    countIf(d.vote > 0) AS votes_up, countIf(d.vote < 0) AS votes_down,
    uniqExactIf(d.person, d.corrects) AS corrections,
    argMaxIf(d.right_category, d.turn, d.right_category != '') AS right_category,
    argMaxIf(d.right_blame, d.turn, d.right_blame != '') AS right_blame,
    argMaxIf(d.note, d.turn, d.note != '') AS note,
    argMax(d.version, d.weight) AS version, argMax(d.analysis, d.weight) AS analysis,
    argMax(d.category, d.weight) AS category, argMax(d.rule, d.weight) AS rule,
    argMax(d.blame, d.weight) AS blame, argMax(d.workflow, d.weight) AS workflow,
    argMax(d.job, d.weight) AS job, argMax(d.url, d.weight) AS url, argMax(d.text, d.weight) AS text
FROM (
    SELECT host, repo, pr, finding, at, voter AS person, vote, false AS corrects,
        (at, '', 0) AS turn, (vote < 0, version) AS weight,
        '' AS right_category, '' AS right_blame, '' AS note,
        version, analysis, category, rule, blame, workflow, job, url, text
    FROM votes WHERE finding != ''
    UNION ALL
    SELECT host, repo, pr, finding, at, author AS person, 0 AS vote, true AS corrects,
        (at, comment_id, position) AS turn, (2, version) AS weight,
        right_category, right_blame, note,
        version, analysis, category, rule, blame, workflow, job, url, text
    FROM corrections WHERE status = 'counted'
    UNION ALL
    SELECT host, repo, ifNull(m.pr, 0) AS pr, finding, at, author AS person, mark = 'right' AS vote,
        toBool(mark = 'wrong') AS corrects, (at, '', 0) AS turn, (if(corrects, 2, 0), version) AS weight,
        right_category, right_blame, note,
        toUInt64(0) AS version, analysis, category, rule, blame, workflow, job, url, text
    FROM marks AS m
) AS d
GROUP BY host, repo, pr, finding
HAVING corrections > 0 OR votes_down > votes_up;

-- The diff of each head of a pull request, as its event.
CREATE TABLE IF NOT EXISTS diff_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    pr        Int64,
    head      String,
    at        DateTime64(3, 'UTC'),
    diff      String CODEC(ZSTD(1)),
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(at)
ORDER BY (host, repo, pr, head)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    materialize_ttl_recalculate_only = 1, index_granularity = 16;
