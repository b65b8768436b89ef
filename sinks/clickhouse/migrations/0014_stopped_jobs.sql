-- A job that `run --stop-on` ended never showed how it would have ended, so its rerun proves no flake.
ALTER TABLE job_rows
    MODIFY COLUMN decided Bool MATERIALIZED settled AND (
        has_failed AND NOT arrayExists(rule -> startsWith(rule, 'stop.'), `findings.rule`)
        OR result = 'success' OR result = 'unknown' AND (tests_reported > 0 OR names_tests));
