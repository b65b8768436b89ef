-- A line is its own row, so a repeated or differently cut chunk replaces itself.
CREATE TABLE IF NOT EXISTS log_line_rows
(
    host      LowCardinality(String) CODEC(ZSTD(1)),
    repo      LowCardinality(String) CODEC(ZSTD(1)),
    run_id    LowCardinality(String) CODEC(ZSTD(1)),
    attempt   UInt32 CODEC(ZSTD(1)),
    stream    LowCardinality(String) CODEC(ZSTD(1)),
    line      UInt64 CODEC(Delta, ZSTD(1)),
    at        DateTime64(3, 'UTC') CODEC(ZSTD(1)),
    text      String CODEC(ZSTD(1)),
    stored_at DateTime('UTC') DEFAULT now() CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree
ORDER BY (host, repo, run_id, attempt, stream, line)
SETTINGS
    merge_selector_base = 20,  -- fewer and wider merges, since each one compresses the text again
    min_rows_to_fsync_after_merge = 1,  -- the embedded engine deletes a merge's sources at once
    materialize_ttl_recalculate_only = 1;  -- a change of retention rewrites no data

-- Writers send whole chunks here. Nothing stays: the view below cuts them into lines, faster than a client can.
CREATE TABLE IF NOT EXISTS log_chunk_input
(
    host       LowCardinality(String),
    repo       LowCardinality(String),
    run_id     LowCardinality(String),
    attempt    UInt32,
    stream     LowCardinality(String),
    first_line UInt64,
    at         DateTime64(3, 'UTC'),
    data       String  -- without the last newline
)
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS log_chunk_splitter TO log_line_rows AS
SELECT host, repo, run_id, attempt, stream, first_line + position - 1 AS line, at, text
FROM (SELECT * EXCEPT data, splitByChar('\n', data) AS texts FROM log_chunk_input)
ARRAY JOIN texts AS text, arrayEnumerate(texts) AS position;

CREATE VIEW IF NOT EXISTS log_lines AS
SELECT host, repo, run_id, attempt, stream, line, at, text
FROM log_line_rows FINAL;
