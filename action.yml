name: firstfault
description: Says what broke first in a run's failed jobs, in a comment, a job summary and annotations.
branding:
  icon: alert-circle
  color: red

inputs:
  token:
    description: It needs to read actions, checks and contents, and to write pull requests.
    default: ${{ github.token }}
  config:
    description: The settings' path on the base branch.
    default: firstfault.toml
  baselines:
    description: The folder of expected losses on the base branch.
    default: .github/baselines
  executable:
    description: The path of a firstfault that is on the runner already. Then nothing is installed.
    default: ""

# Values reach the scripts only as variables. Both steps leave the workspace, which may hold a fork's code.
runs:
  using: composite
  steps:
    - name: Install firstfault
      id: install
      if: inputs.executable == ''
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        install() {
          venv=$(mktemp -d "$RUNNER_TEMP/firstfault.XXXXXX") &&
            python3 -I -m venv "$venv" &&
            timeout 300 "$venv/bin/pip" install --quiet --no-compile --disable-pip-version-check \
              --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH" &&
            echo "executable=$venv/bin/firstfault" >> "$GITHUB_OUTPUT"
        }
        install || echo "::warning title=firstfault::It could not be installed. It needs Linux, and Python 3.11 or later as python3."

    - name: Report
      if: inputs.executable || steps.install.outputs.executable
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        EXECUTABLE: ${{ inputs.executable || steps.install.outputs.executable }}
        GITHUB_TOKEN: ${{ inputs.token }}
        RUN: ${{ github.event.workflow_run.id || github.run_id }}
        CONFIG: ${{ inputs.config }}
        BASELINES: ${{ inputs.baselines }}
      run: |
        timeout 600 "$EXECUTABLE" action --run="$RUN" --config="$CONFIG" --baselines="$BASELINES" ||
          echo "::warning title=firstfault::It stopped with status $?, so there may be no report."
