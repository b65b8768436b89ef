-- A job is one run of a test, however many of its reports list it: the agent may send what is also uploaded.
ALTER TABLE test_result_rows ADD COLUMN IF NOT EXISTS ran_digest UInt64 MATERIALIZED arraySum(ran);

CREATE OR REPLACE VIEW flake_rates_of AS
WITH
    host = lower({host:String}) AND repo = lower({repo:String}) AS of_repo,
    started_at >= {since:DateTime('UTC')} AND started_at < {until:DateTime('UTC')} AND decided AS counts,
    {with_runs:Bool} AND has({kinds:Array(String)}, 'test') AS with_test_runs,
    {with_runs:Bool} AND has({kinds:Array(String)}, 'step') AS with_step_runs,
    -- Where each job with a failure stands among those of its slot.
    standings AS (
        SELECT
            job_hash, slot_jobs, slot_tested, slot_unreported, slot_runners,
            jobs_so_far / slot_jobs AS age_rank, runner_jobs / slot_jobs AS runner_share
        FROM (
            SELECT
                cityHash64(run_id, attempt, job_key) AS job_hash, slot, cityHash64(runner) AS runner_hash,
                has_failed OR names_tests AS troubled,
                count() OVER (PARTITION BY slot ORDER BY started_at) AS jobs_so_far
            FROM job_rows FINAL WHERE of_repo AND counts
        ) AS ranked
        INNER JOIN (
            -- A job that failed without naming a test may have run none.
            WITH NOT has_failed OR names_tests AS tested
            SELECT
                slot, cityHash64(runner) AS runner_hash, count() AS runner_jobs,
                sum(runner_jobs) OVER whole AS slot_jobs,
                sum(countIf(tested)) OVER whole AS slot_tested,
                sum(countIf(tested AND tests_reported = 0)) OVER whole AS slot_unreported,
                count() OVER whole AS slot_runners
            FROM job_rows FINAL WHERE of_repo AND counts
            GROUP BY slot, runner_hash WINDOW whole AS (PARTITION BY slot)
        ) AS totals USING (slot, runner_hash)
        WHERE troubled
    ),
    step_runs AS (
        SELECT cityHash64(slot, arrayJoin(steps_ended)) AS slot_step, count() AS step_jobs
        FROM job_rows FINAL WHERE with_step_runs AND of_repo AND counts GROUP BY slot_step
    ),
    -- Most jobs report the same tests as others, so those are counted together.
    report_runs AS (
        SELECT arrayJoin(tests) AS name_hash, sum(jobs_alike) AS reported
        FROM (
            SELECT groupUniqArrayArray(listed) AS tests, any(alike) AS jobs_alike
            FROM (
                SELECT ran_digest, any(ran) AS listed FROM test_result_rows
                WHERE with_test_runs AND of_repo AND cityHash64(run_id, attempt, stream) IN (
                    SELECT arrayJoin(reports) FROM job_rows FINAL WHERE with_test_runs AND of_repo AND counts)
                GROUP BY ran_digest
            ) AS lists
            INNER JOIN (
                SELECT cityHash64(arraySort(digests)) AS job_digest, arrayJoin(digests) AS ran_digest, count() AS alike
                FROM (
                    SELECT groupUniqArray(ran_digest) AS digests
                    FROM (
                        SELECT cityHash64(run_id, attempt, stream) AS report, ran_digest
                        FROM test_result_rows WHERE with_test_runs AND of_repo
                    ) AS results
                    INNER JOIN (
                        SELECT arrayJoin(reports) AS report, cityHash64(run_id, attempt, job_key) AS job_hash
                        FROM job_rows FINAL WHERE with_test_runs AND of_repo AND counts
                    ) AS reporting USING report
                    GROUP BY job_hash
                )
                GROUP BY job_digest, ran_digest
            ) AS jobs_by_lists USING ran_digest
            GROUP BY job_digest
        )
        GROUP BY name_hash
    ),
    failures AS (
        SELECT
            *, cityHash64(run_id, attempt, job_key) AS job_hash, cityHash64(name) AS name_hash,
            cityHash64(slot, name_hash) AS slot_step
        FROM flake_failures_of(
            host = {host:String}, repo = {repo:String},
            since = {since:DateTime('UTC')}, until = {until:DateTime('UTC')}, kinds = {kinds:Array(String)})
    ),
    subjects AS (
        SELECT
            kind, name, countIf(flaky) AS flakes, countIf(NOT flaky) AS unresolved,
            argMaxIf(text, started_at, flaky) AS example, argMaxIf(url, started_at, flaky) AS last_url,
            arraySort(groupUniqArrayIf(job, flaky)) AS jobs,
            arraySort(groupUniqArrayIf(toString(workflow), flaky)) AS workflows,
            arraySort(groupUniqArrayIf(branch, flaky)) AS branches,
            arraySort(groupUniqArrayIf(toString(hardware), flaky)) AS hardware_kinds,
            argMaxIf((run_id, attempt, job_key), started_at, flaky) AS last_job,
            uniqExactIf(place, flaky) AS places, sum(seconds_lost) AS lost,
            minIf(started_at, flaky) AS first_at, maxIf(started_at, flaky) AS last_at,
            maxIf(age_rank, flaky) AS last_rank,
            if(kind = 'test', any(reported), 0) + arraySum(maxMap([slot], [multiIf(
                kind = 'step', step_jobs, kind = 'signature', slot_jobs,
                reported > 0, slot_unreported, slot_tested)]).2) AS all_runs,
            sumMapIf([runner], [toUInt64(1)], flaky) AS by_runner,
            maxMapIf([runner], [runner_share], flaky) AS shares, max(slot_runners) AS runners
        FROM failures
        INNER JOIN standings USING job_hash
        LEFT JOIN step_runs USING slot_step
        LEFT JOIN report_runs USING name_hash
        -- Steps of different jobs share names, such as "Run tests", without being the same.
        GROUP BY kind, name, if(kind = 'step', cityHash64(workflow, job), 0)
        HAVING flakes > 0
    ),
    1.959964 AS z,
    (k, n) -> (k + z * z / 2) / (n + z * z) AS centre,
    (k, n) -> z * sqrt(k * (n - k) / n + z * z / 4) / (n + z * z) AS margin,
    arrayMax(by_runner.2) AS on_top,
    indexOf(by_runner.2, on_top) AS top,
    on_top / flakes AS seen_share,
    (shares.2)[top] AS fair_share,
    -- Chernoff's bound on the chance that any runner gets so many of the flakes by luck.
    runners * exp(-on_top * log(seen_share / fair_share)
        - if(on_top = flakes, 0, (flakes - on_top) * log((1 - seen_share) / (1 - fair_share)))) AS luck
SELECT
    kind, name, example, workflows, jobs, branches, hardware_kinds AS hardware, flakes, unresolved,
    toUInt64(greatest(all_runs - unresolved, toInt64(flakes))) AS runs,
    flakes / runs AS rate,
    greatest(centre(flakes, runs) - margin(flakes, runs), 0) AS rate_low,
    least(centre(flakes + unresolved, runs + unresolved) + margin(flakes + unresolved, runs + unresolved), 1)
        AS rate_high,
    lost AS seconds_lost, first_at, last_at, last_url, last_job,
    if(on_top >= 3 AND seen_share > greatest(0.5, fair_share) AND luck < 0.01, (by_runner.1)[top], '') AS runner,
    -- Were it as flaky as ever, its flakes would fall anywhere among the jobs, not all before `last_rank`.
    toBool(pow(last_rank, places) < 0.01) AS recovered
FROM subjects;
