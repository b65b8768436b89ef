-- A thumb on a comment that shows a language model's guess also counts for that model.
ALTER TABLE analysis_rows ADD COLUMN IF NOT EXISTS model LowCardinality(String);

CREATE VIEW IF NOT EXISTS model_votes AS
SELECT host, repo, pr, version, voter, at, vote, model
FROM votes
JOIN (SELECT host, repo, pr, version, model FROM analysis_rows FINAL WHERE model != '') AS guessed
USING (host, repo, pr, version);

-- `low` and `high` are the 95% Wilson interval.
CREATE OR REPLACE VIEW accuracy AS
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
FROM (
    SELECT host, repo, source, is_right, voice, subject
    FROM judgements
    ARRAY JOIN [('all', 'all'), ('category', category), ('rule', rule), ('version', analysis)] AS subject
    UNION ALL
    SELECT host, repo, 'vote', toBool(vote > 0), cityHash64(pr, voter), ('model', CAST(model AS String))
    FROM model_votes WHERE vote != 0
)
WHERE name != ''
GROUP BY host, repo, dimension, name;
