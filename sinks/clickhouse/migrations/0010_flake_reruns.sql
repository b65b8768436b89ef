-- A failure is a flake only if a rerun passes, as in streams/history/flakes.py. An earlier pass is no longer
-- enough: a commit that passed and then fails every night has been broken from outside.
CREATE OR REPLACE VIEW flake_failures_of AS
WITH
    host = lower({host:String}) AND repo = lower({repo:String}) AS of_repo,
    started_at >= {since:DateTime('UTC')} AND started_at < {until:DateTime('UTC')} AS in_period,
    has({kinds:Array(String)}, 'test') AS with_tests,
    has({kinds:Array(String)}, 'step') AS with_steps,
    has({kinds:Array(String)}, 'signature') AS with_signatures,
    -- The jobs of each place that had a failure. Names are hashed.
    legs AS (
        SELECT
            place, run_id, attempt, job_key, started_at, wanted, decided, has_failed, result = 'success' AS green,
            if(with_tests, arrayMap(t -> cityHash64(t), failed_tests), emptyArrayUInt64()) AS named,
            if(with_steps OR with_signatures, step_hashes, emptyArrayUInt64()) AS step_names,
            if(with_steps OR with_signatures, steps_not_passed, emptyArrayUInt64()) AS bad_steps,
            arrayJoin(emptyArrayToSingle(if(with_tests, reports, emptyArrayUInt64()))) AS report
        FROM job_rows FINAL
        INNER JOIN (
            SELECT place, groupUniqArrayArray(arrayMap(t -> cityHash64(t), failed_tests)) AS wanted
            FROM job_rows FINAL WHERE of_repo AND in_period AND (has_failed OR notEmpty(failed_tests))
            GROUP BY place
        ) AS troubled USING place
        WHERE of_repo AND in_period
    ),
    -- A `try` is a place in one attempt. It has several legs where those of a matrix share a name.
    -- They must all agree, so a failure is never answered by its own try.
    tries AS (
        SELECT
            place, run_id, attempt, min(started_at) AS began,
            any(wanted) AS tests, min(decided) AS over, min(green) AS all_green,
            uniqExact(job_key) AS leg_count, uniqExactIf(job_key, has_failed) AS failed_legs,
            groupArrayArray(step_names) AS all_steps, groupArrayArray(bad_steps) AS not_passed,
            groupArrayArray(arrayIntersect(wanted, ran)) AS tests_run,
            groupArrayArray(arrayIntersect(wanted, skipped)) AS tests_skipped,
            groupArrayArray(arrayConcat(named, failed)) AS tests_failed
        FROM (
            SELECT cityHash64(run_id, attempt, stream) AS report, ran, skipped, failed
            FROM test_result_rows WHERE with_tests AND of_repo  -- duplicates change no set
        ) AS results
        RIGHT JOIN legs USING report
        GROUP BY place, run_id, attempt
    ),
    -- A tuple for each try: run, attempt, start, passed tests, passed steps, whether it passed, and lists no steps,
    -- and its number of legs.
    passes AS (
        SELECT place, groupArrayIf((
            run_id, attempt, began,
            arrayFilter(
                t -> NOT has(tests_failed, t) AND (has(tests_run, t) OR all_green AND NOT has(tests_skipped, t)),
                tests),
            arrayFilter(s -> NOT has(not_passed, s), all_steps),
            all_green, empty(all_steps), leg_count), over) AS outcomes,
            groupArray((run_id, attempt, failed_legs)) AS failures_by_try
        FROM tries GROUP BY place HAVING count() > 1
    ),
    -- Each list holds tuples: kind, name, step, text, and whether the job itself went on to pass it.
    troubles AS (
        WITH
            arrayMap(s -> ifNull(s, ''), `findings.step`) AS finding_steps,
            arrayFilter((s, r) -> r = 'root_cause', finding_steps, `findings.role`) AS root_steps,
            arrayFilter(
                (s, r) -> r = 'knock_on' AND NOT has(root_steps, s), finding_steps, `findings.role`) AS knock_ons
        SELECT
            run_id, attempt, job_key, workflow, job, if(job_url = '', run_url, job_url) AS url, runner, sha,
            branch, hardware, started_at, slot, place,
            has_failed * greatest(dateDiff('millisecond', started_at, ifNull(finished_at, started_at)), 0) / 1000
                AS failed_seconds,
            [
                if(with_tests, arrayMap(t -> ('test', t, '', '', true), retried_tests), []),
                if(with_tests, arrayMap(
                    t -> ('test', t, '', '', false),
                    arrayFilter(t -> NOT has(knock_on_tests, t), failed_tests)), []),
                if(with_steps, arrayMap(s -> ('step', s, s, '', false), arrayDistinct(arrayFilter(
                    (s, r) -> has_failed AND r IN ('failure', 'error', 'timeout') AND NOT has(knock_ons, s),
                    `steps.name`, `steps.result`))), []),
                -- After a step's first root cause come mere guesses, except in a JUnit report.
                if(with_signatures, arrayFilter(
                    (f, role, rule, in_step, copy) -> has_failed AND role = 'root_cause' AND copy = 1
                        AND (in_step = 1 OR rule = 'junit.failed'),
                    arrayMap(
                        (g, s, t) -> ('signature', g, s, t, false),
                        `findings.signature`, finding_steps, `findings.text`),
                    `findings.role`, `findings.rule`,
                    arrayEnumerateUniq(finding_steps, `findings.role`), arrayEnumerateUniq(`findings.signature`)), [])
            ] AS lists
        FROM job_rows FINAL WHERE of_repo AND in_period AND decided AND (has_failed OR names_tests)
    )
SELECT
    run_id, attempt, job_key, workflow, job, url, runner, sha, branch, hardware, started_at, slot, place,
    kind, name, text, in_job,
    -- Nothing says which leg a rerun is of, so as many must pass as have failed.
    toBool(in_job OR arraySum(
        t -> t.8 * (if(
            t.1 = run_id,
            -- A job that is rerun for one test tries the others twice, which only their reports can show.
            t.2 > attempt OR kind = 'test' AND NOT t.6 AND started_at <= addHours(t.3, 36),
            (t.3, length(t.1), t.1) > (started_at, length(run_id), run_id) AND t.3 <= addHours(started_at, 36)
        ) AND if(
            kind = 'test', has(t.4, cityHash64(name)),
            has(t.5, cityHash64(step)) OR t.6 AND (kind = 'signature' OR t.7))),
        outcomes) >= greatest(1, arraySum(t -> t.3 * (t.1 = run_id AND t.2 = attempt), failures_by_try))) AS flaky,
    if(in_job, retry_seconds, flaky * failed_seconds / shares) AS seconds_lost
FROM (
    SELECT
        * EXCEPT lists, f.1 AS kind, f.2 AS name, f.3 AS step, f.4 AS text, f.5 AS in_job, shares,
        cityHash64(run_id, attempt, cityHash64(name)) AS retry
    FROM troubles
    ARRAY JOIN
        arrayFlatten(lists) AS f,
        arrayFlatten(arrayMap(k -> arrayWithConstant(length(k), length(k)), lists)) AS shares
) AS failures
LEFT JOIN passes USING place
-- Where several jobs of an attempt retried one test, each gets the mean, which keeps the sum right.
LEFT JOIN (
    SELECT cityHash64(run_id, attempt, test) AS retry, avg(seconds) AS retry_seconds
    FROM test_result_rows FINAL
    ARRAY JOIN mapKeys(retries) AS test, mapValues(retries) AS seconds
    WHERE with_tests AND of_repo GROUP BY retry
) AS retries USING retry;
