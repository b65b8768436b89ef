-- Feedback is stored as it was given and joined only when read, so no order of events can mislead it.

CREATE TABLE IF NOT EXISTS analysis_rows
(
    host    LowCardinality(String),
    repo    LowCardinality(String),
    pr      Int64,
    version UInt64,  -- the first version of the comment that made these claims
    causes  UInt32,

    `claims.finding`  Array(String),
    `claims.category` Array(String),
    `claims.rule`     Array(String),
    `claims.blame`    Array(String),
    `claims.analysis` Array(String),
    `claims.workflow` Array(String),
    `claims.job`      Array(String),
    `claims.url`      Array(String),
    `claims.text`     Array(String) CODEC(ZSTD(1)),
    `claims.excerpt`  Array(Array(String)) CODEC(ZSTD(1)),

    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, pr, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE TABLE IF NOT EXISTS comment_edit_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    pr        Int64,
    version   UInt64,
    at        DateTime64(3, 'UTC'),
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, pr, version, at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

-- All the thumbs on a comment are one row, so a newer snapshot drops those that were removed.
CREATE TABLE IF NOT EXISTS reaction_rows
(
    host       LowCardinality(String),
    repo       LowCardinality(String),
    pr         Int64,
    comment_id Int64,
    revision   UInt64,

    `thumbs.voter` Array(String),
    `thumbs.vote`  Array(Int8),
    `thumbs.at`    Array(DateTime64(3, 'UTC')),

    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (host, repo, pr, comment_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

-- Likewise all the corrections in one person's comment.
CREATE TABLE IF NOT EXISTS correction_rows
(
    host       LowCardinality(String),
    repo       LowCardinality(String),
    pr         Int64,
    comment_id String,
    revision   UInt64,
    at         DateTime64(3, 'UTC'),
    author     String,
    insider    Bool,

    `said.finding`  Array(String),
    `said.category` Array(String),
    `said.blame`    Array(String),
    `said.note`     Array(String),

    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (host, repo, pr, comment_id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE TABLE IF NOT EXISTS outcome_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    run_id    String,
    attempt   UInt32,
    job_key   String,
    finding   String,
    at        DateTime64(3, 'UTC'),
    pr        Nullable(Int64),
    workflow  String,
    job       String,
    url       String,
    category  String,
    rule      String,
    signature String,
    blame     String,
    analysis  String,
    outcome   String,
    is_right  Bool,
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, run_id, attempt, job_key, finding)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, materialize_ttl_recalculate_only = 1;

CREATE VIEW IF NOT EXISTS outcomes AS
SELECT * EXCEPT stored_at FROM outcome_rows FINAL;

-- When each analysis reached the pull request. One that was replaced before it got there has no row.
CREATE VIEW IF NOT EXISTS showings AS
SELECT e.host AS host, e.repo AS repo, e.pr AS pr, a.version AS version, min(e.at) AS shown_at
FROM comment_edit_rows AS e
ASOF JOIN analysis_rows AS a ON e.host = a.host AND e.repo = a.repo AND e.pr = a.pr AND e.version >= a.version
GROUP BY host, repo, pr, version;

-- A person's two thumbs on one version cancel out. The claim's columns are empty unless it stood alone.
CREATE VIEW IF NOT EXISTS votes AS
SELECT
    v.host AS host, v.repo AS repo, v.pr AS pr, v.version AS version, v.voter AS voter, v.at AS at,
    v.vote AS vote, a.causes AS causes, a.analysis AS analysis,
    a.finding AS finding, a.category AS category, a.rule AS rule, a.blame AS blame,
    a.workflow AS workflow, a.job AS job, a.url AS url, a.text AS text
FROM (
    SELECT t.host AS host, t.repo AS repo, t.pr AS pr, s.version AS version, t.voter AS voter,
        max(t.at) AS at, sign(min(t.vote) + max(t.vote)) AS vote
    FROM (
        SELECT host, repo, pr, thumb.voter AS voter, thumb.vote AS vote, thumb.at AS at
        FROM reaction_rows FINAL
        ARRAY JOIN thumbs AS thumb
    ) AS t
    ASOF LEFT JOIN (
        -- Nothing came before the first, so a vote that seems to is one whose clock is behind ours.
        SELECT host, repo, pr, version,
            shown_at - toIntervalMinute(5 * (version = min(version) OVER (PARTITION BY host, repo, pr))) AS since
        FROM showings
        WHERE (host, repo, pr) IN (SELECT host, repo, pr FROM reaction_rows)
    ) AS s ON t.host = s.host AND t.repo = s.repo AND t.pr = s.pr AND t.at >= s.since
    GROUP BY host, repo, pr, version, voter
) AS v
LEFT JOIN (
    SELECT host, repo, pr, version, causes, arrayFirst(known -> known != '', `claims.analysis`) AS analysis,
        if(causes = 1, `claims.finding`[1], '') AS finding, if(causes = 1, `claims.category`[1], '') AS category,
        if(causes = 1, `claims.rule`[1], '') AS rule, if(causes = 1, `claims.blame`[1], '') AS blame,
        if(causes = 1, `claims.workflow`[1], '') AS workflow, if(causes = 1, `claims.job`[1], '') AS job,
        if(causes = 1, `claims.url`[1], '') AS url, if(causes = 1, `claims.text`[1], '') AS text
    FROM analysis_rows FINAL
    WHERE (host, repo, pr) IN (SELECT host, repo, pr FROM reaction_rows)
) AS a ON v.host = a.host AND v.repo = a.repo AND v.pr = a.pr AND v.version = a.version;

-- A correction is of its finding as it was last shown before. One that cannot count keeps its row.
CREATE VIEW IF NOT EXISTS corrections AS
SELECT
    c.host AS host, c.repo AS repo, c.pr AS pr, c.comment_id AS comment_id, c.position AS position,
    c.at AS at, c.author AS author, c.finding AS finding,
    multiIf(NOT c.insider, 'outsider', f.version = 0, 'unknown_finding', 'counted') AS status,
    c.right_category AS right_category, c.right_blame AS right_blame, c.note AS note,
    f.version AS version, f.analysis AS analysis, f.category AS category, f.rule AS rule, f.blame AS blame,
    f.workflow AS workflow, f.job AS job, f.url AS url, f.text AS text
FROM (
    SELECT host, repo, pr, comment_id, position, at, author, insider,
        one.finding AS finding, one.category AS right_category, one.blame AS right_blame, one.note AS note
    FROM correction_rows FINAL
    ARRAY JOIN said AS one, arrayEnumerate(`said.finding`) AS position
) AS c
LEFT JOIN (
    SELECT * FROM (
        SELECT host, repo, pr, version, claim.finding AS finding, claim.analysis AS analysis,
            claim.category AS category, claim.rule AS rule, claim.blame AS blame,
            claim.workflow AS workflow, claim.job AS job, claim.url AS url, claim.text AS text
        FROM analysis_rows FINAL
        ARRAY JOIN claims AS claim
        WHERE claim.finding != '' AND (host, repo, pr) IN (SELECT host, repo, pr FROM correction_rows)
    ) AS claimed
    JOIN showings USING (host, repo, pr, version)
) AS f ON c.host = f.host AND c.repo = f.repo AND c.pr = f.pr AND c.finding = f.finding
ORDER BY f.shown_at > c.at, abs(dateDiff('millisecond', f.shown_at, c.at))
LIMIT 1 BY c.host, c.repo, c.pr, c.comment_id, c.position;

-- All that counts. Rows with one `voice` are one person on one finding, or one outcome.
CREATE VIEW IF NOT EXISTS judgements AS
SELECT host, repo, toNullable(pr) AS pr, at, 'vote' AS source, toBool(vote > 0) AS is_right,
    cityHash64(pr, finding, voter) AS voice, finding, category, rule, analysis, workflow, job, url
FROM votes WHERE vote != 0 AND causes > 0
UNION ALL
SELECT host, repo, toNullable(pr) AS pr, at, 'correction' AS source, false AS is_right,
    cityHash64(pr, finding, author) AS voice, finding, category, rule, analysis, workflow, job, url
FROM corrections WHERE status = 'counted'
UNION ALL
SELECT host, repo, pr, at, 'outcome' AS source, is_right,
    cityHash64(job_key, finding) AS voice, finding, category, rule, analysis, workflow, job, url
FROM outcomes;

-- `low` and `high` are the 95% Wilson interval.
CREATE VIEW IF NOT EXISTS accuracy AS
WITH
    1.96 AS z,
    agreed + z * z / 2 AS centre,
    z * sqrt(agreed * (judged - agreed) / judged + z * z / 4) AS spread
SELECT
    host, repo, subject.1 AS dimension, subject.2 AS name,
    countIf(source = 'vote' AND is_right) AS votes_up,
    countIf(source = 'vote' AND NOT is_right) AS votes_down,
    uniqExactIf(voice, source = 'correction') AS corrections,
    countIf(source = 'outcome' AND is_right) AS outcomes_right,
    countIf(source = 'outcome' AND NOT is_right) AS outcomes_wrong,
    uniqExactIf(voice, is_right) AS agreed,
    uniqExact(voice, is_right) AS judged,
    agreed / judged AS rate,
    greatest(0, (centre - spread) / (judged + z * z)) AS low,
    least(1, (centre + spread) / (judged + z * z)) AS high
FROM judgements
ARRAY JOIN [('all', 'all'), ('category', category), ('rule', rule), ('version', analysis)] AS subject
WHERE name != ''
GROUP BY host, repo, dimension, name;

-- Findings that somebody corrected, or that stood alone and got more thumbs down than up.
CREATE VIEW IF NOT EXISTS disputes AS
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
) AS d
GROUP BY host, repo, pr, finding
HAVING corrections > 0 OR votes_down > votes_up;

-- Whether a rule knew a failure, which says nothing of whether it was right. A catch-all does not count.
CREATE VIEW IF NOT EXISTS coverage AS
SELECT
    host, repo, run_id, attempt, job_key, workflow, sha, branch, pr, job, job_url, runner, hardware,
    started_at AS job_started_at, analysis,
    if(empty(`findings.id`), 'unknown', `findings.category`[1]) AS category, `findings.rule`[1] AS rule,
    toBool(rule != '' AND NOT (category = 'unknown' AND startsWith(rule, 'wrapper.'))) AS known
FROM job_rows FINAL
WHERE result IN ('failure', 'error', 'timeout');
