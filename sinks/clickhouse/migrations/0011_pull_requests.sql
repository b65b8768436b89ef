CREATE TABLE IF NOT EXISTS pull_request_rows
(
    host      LowCardinality(String),
    repo      LowCardinality(String),
    pr        Int64,
    at        DateTime64(3, 'UTC'),
    state     LowCardinality(String),
    head      String,
    base      String,
    draft     Bool,
    author    String,
    stored_at DateTime('UTC') DEFAULT now()
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, pr, at, state, head, base, draft)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
    materialize_ttl_recalculate_only = 1;

-- The order is that of `PullRequestChanged.precedence`.
CREATE VIEW IF NOT EXISTS pull_requests AS
SELECT * EXCEPT stored_at FROM pull_request_rows
ORDER BY (state = 'merged', at, state, head, base, draft) DESC LIMIT 1 BY host, repo, pr;
