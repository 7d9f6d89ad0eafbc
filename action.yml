name: firstbad
description: Remember the last green test run. On a red one, find the commit, the dependency or the Python that broke it.
branding:
  icon: git-commit
  color: red

inputs:
  junit:
    description: The file that pytest --junitxml wrote. If there is none, firstbad runs pytest itself.
    default: junit.xml
  environment:
    description: The folder of the environment that ran the tests. By default the active one, .venv, or that of python.
    default: ""
  arguments:
    description: More arguments of firstbad tests, such as "--stop-at release -- tests/unit".
    default: ""
  time-limit:
    description: The search ends by then with what it knows. Seconds, or a time such as 10m or 2h. Empty for no limit.
    default: 30m
  working-directory:
    description: The project's folder.
    default: .
  key:
    description: Jobs with different keys remember their green runs apart.
    default: ${{ github.job }}-${{ strategy.job-index }}

outputs:
  status:
    description: green, or else the status of firstbad tests.
    value: ${{ steps.firstbad.outputs.status }}
  reply:
    description: After a red run, the path of a Markdown file to paste into an issue or a pull request.
    value: ${{ steps.firstbad.outputs.reply }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install firstbad, apart from the job's own packages
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/firstbad/venv"
        "$RUNNER_TEMP/firstbad/venv/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/firstbad/last.green.json
        key: firstbad-${{ inputs.key }}-run-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: firstbad-${{ inputs.key }}-run-
    - id: firstbad
      name: Remember a green run, or search from the last one
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs may hold other people's text, so they reach the shell only as quoted variables.
      env:
        FIRSTBAD_JUNIT: ${{ inputs.junit }}
        FIRSTBAD_ENVIRONMENT: ${{ inputs.environment }}
        FIRSTBAD_ARGUMENTS: ${{ inputs.arguments }}
        FIRSTBAD_TIME_LIMIT: ${{ inputs.time-limit }}
      run: |
        "$RUNNER_TEMP/firstbad/venv/bin/firstbad" ci --state="$RUNNER_TEMP/firstbad" --junit="$FIRSTBAD_JUNIT" \
          --environment="$FIRSTBAD_ENVIRONMENT" --arguments="$FIRSTBAD_ARGUMENTS" \
          ${FIRSTBAD_TIME_LIMIT:+--time-limit="$FIRSTBAD_TIME_LIMIT"}
    # A pull request's merge commit is gone by its next run, so it starts from its base branch's record.
    - if: steps.firstbad.outputs.status == 'green' && !github.event.pull_request
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/firstbad/last.green.json
        key: firstbad-${{ inputs.key }}-run-${{ github.run_id }}-${{ github.run_attempt }}
