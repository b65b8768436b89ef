# Runs one job at one commit, for a search from an incident. Keep both names: they tell its runs from the branch's.
name: firstfault probe
run-name: firstfault probe ${{ inputs.probe }} of ${{ inputs.commit }}

on:
  workflow_dispatch:
    inputs:
      commit: { type: string, required: true, description: The commit to run }
      job: { type: string, required: true, description: The name of the incident's job }
      probe: { type: string, required: true, description: The server's id for this run }

permissions:
  contents: read

jobs:
  probe:
    # With the job's own name, and the same names of steps, its losses find their baselines.
    name: ${{ inputs.job }}
    runs-on: self-hosted
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ inputs.commit }}
          submodules: recursive
      - name: Train
        env:
          JOB: ${{ inputs.job }}
        run: ./ci/run.sh "$JOB"
