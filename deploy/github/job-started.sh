#!/bin/sh
# A self-hosted runner's hook, which gets each job a token of its own. In the runner's .env file:
#   ACTIONS_RUNNER_HOOK_JOB_STARTED=/etc/firstfault/job-started.sh
#   FIRSTFAULT_SERVER=https://firstfault.example.com
# The value of the server's github.hook_secret_env goes in the file hook-secret, beside this script.
# A hook that fails, fails the job, so this one never does.
FIRSTFAULT_HOOK_SECRET=$(cat "$(dirname "$0")/hook-secret") firstfault job-started ||
    echo "firstfault: this job gets no token" >&2
