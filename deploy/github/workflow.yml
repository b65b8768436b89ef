# Copy this to .github/workflows/, and change the image and the commands.
# It needs firstfault on the runner, the variable FIRSTFAULT_SERVER and the secret FIRSTFAULT_TOKEN.
name: Integration

on:
  pull_request:
  # Blame and baselines come from the base branch's own runs.
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"

permissions:
  contents: read

jobs:
  integration:
    name: Integration test (H20)
    runs-on: [self-hosted, linux]
    timeout-minutes: 120
    env:
      IMAGE: example/trainer-ci:1
      FIRSTFAULT_TOKEN: ${{ secrets.FIRSTFAULT_TOKEN }} # empty for a fork, which uses the hook's token
      FIRSTFAULT_JOB: Integration test (H20) # the same as `name`
      FIRSTFAULT_HARDWARE: H20
    steps:
      - name: Name the job and its container
        env:
          SERVER: ${{ vars.FIRSTFAULT_SERVER }}
          JOB_ID: ${{ job.check_run_id }}
        # What the runner's hook has set comes first.
        run: |
          {
            echo "FIRSTFAULT_SERVER=${FIRSTFAULT_SERVER:-$SERVER}"
            echo "FIRSTFAULT_JOB_ID=${FIRSTFAULT_JOB_ID:-$JOB_ID}"
            echo "CONTAINER=ci-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$RANDOM"
          } >> "$GITHUB_ENV"

      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # As the runner's user, so that the next checkout can remove what the job wrote.
      - name: Start the container
        run: >-
          firstfault run --step "Start the container" --
          docker run --detach --init --name "$CONTAINER" --gpus all --shm-size 16g
          --user "$(id -u):$(id -g)" --env HOME=/tmp --env PYTHONUNBUFFERED=1
          --volume "$PWD:/workspace" --workdir /workspace "$IMAGE" sleep infinity

      - name: Build
        run: firstfault run --step Build -- docker exec "$CONTAINER" bash ci/build.sh

      - name: Unit tests
        run: >-
          firstfault run --step "Unit tests" --junit 'reports/*.xml' --
          docker exec "$CONTAINER" bash ci/unit.sh

      # Each training step is a loss check of its own, so it runs even if another has failed.
      - name: Pre-train
        id: pretrain
        run: >-
          firstfault run --step Pre-train --follow 'logs/pretrain/workerlog.*' --
          docker exec "$CONTAINER" bash ci/pretrain.sh

      - name: Fine-tune
        if: ${{ !cancelled() && steps.pretrain.outcome != 'skipped' }}
        run: >-
          firstfault run --step Fine-tune --follow 'logs/finetune/workerlog.*' --
          docker exec "$CONTAINER" bash ci/finetune.sh

      - name: End the job
        if: always()
        env:
          RESULT: ${{ job.status }}
        run: firstfault finish --result "$RESULT"

      # `docker exec` passes on no signal, so this is also what stops a cancelled job.
      - name: Remove the container
        if: always()
        run: docker rm --force "$CONTAINER"
