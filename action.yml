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
    description: Jobs with different keys remember their green runs apart. By default the workflow, the job, its matrix values and the folder.
    default: ""

outputs:
  status:
    description: green, skipped, or else the status of firstbad tests.
    value: ${{ steps.firstbad.outputs.status || 'skipped' }}
  reply:
    description: After a red run, the path of a Markdown file to paste into an issue or a pull request.
    value: ${{ steps.firstbad.outputs.reply }}

runs:
  using: composite
  steps:
    - id: python
      if: runner.os != 'Windows'
      continue-on-error: true
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - id: install
      name: Install firstbad, apart from the job's own packages
      if: steps.python.outcome == 'success'
      continue-on-error: true
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/firstbad/venv"
        "$RUNNER_TEMP/firstbad/venv/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Say that there is no search
      if: steps.install.outcome != 'success'
      shell: bash
      run: echo "::notice::firstbad cannot be installed on this runner, so it did nothing. Windows is not supported."
    - id: record
      name: Name this job's record
      if: steps.install.outcome == 'success'
      shell: bash
      env:
        KEY: ${{ inputs.key }}
        JOB: ${{ github.workflow }}/${{ github.job }}/${{ inputs.working-directory }}
        MATRIX: ${{ toJSON(matrix) }}
      run: |
        "$RUNNER_TEMP/firstbad/venv/bin/python" -I - >> "$GITHUB_OUTPUT" <<'END'
        import hashlib, json, os
        key, job, matrix = os.environ["KEY"], os.environ["JOB"], json.loads(os.environ["MATRIX"])
        digest = hashlib.sha256(json.dumps(key or [job, matrix], sort_keys=True).encode()).hexdigest()[:20]
        print(f"cache=firstbad-{' '.join(key.split()) or digest}-run-")
        print(f"artifact=firstbad-{digest}")
        END
    - id: cache
      if: steps.install.outcome == 'success'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/firstbad/last.green.json
        key: ${{ steps.record.outputs.cache }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.record.outputs.cache }}
    # The cache forgets what is not used for a week. A fork may upload any artifact, so those do not count.
    - id: artifact
      name: Look for an older record among the artifacts
      if: steps.install.outcome == 'success' && !steps.cache.outputs.cache-matched-key
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
        NAME: ${{ steps.record.outputs.artifact }}
        BRANCH: ${{ github.base_ref || github.ref_name }}
      run: |
        run="$(gh api --method GET "repos/{owner}/{repo}/actions/artifacts" -f name="$NAME" -f per_page=100 --jq '
          [.artifacts[] | select(.expired | not) | .workflow_run
            | select(.head_branch == env.BRANCH and .head_repository_id == .repository_id).id] | max // empty')" &&
          [ -n "$run" ] && gh run download "$run" --name "$NAME" --dir "$RUNNER_TEMP/firstbad" ||
          echo "No artifact with a green run could be read."
    - id: firstbad
      if: steps.install.outcome == 'success'
      name: Remember a green run, or search from the last one
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs may hold other people's text, so they reach the shell only as quoted variables.
      env:
        FIRSTBAD_JUNIT: ${{ inputs.junit }}
        FIRSTBAD_ENVIRONMENT: ${{ inputs.environment }}
        FIRSTBAD_ARGUMENTS: ${{ inputs.arguments }}
        FIRSTBAD_TIME_LIMIT: ${{ inputs.time-limit }}
        FIRSTBAD_JOB_STATUS: ${{ job.status }}
      run: |
        "$RUNNER_TEMP/firstbad/venv/bin/firstbad" ci --state="$RUNNER_TEMP/firstbad" --junit="$FIRSTBAD_JUNIT" \
          --environment="$FIRSTBAD_ENVIRONMENT" --arguments="$FIRSTBAD_ARGUMENTS" --job-status="$FIRSTBAD_JOB_STATUS" \
          ${FIRSTBAD_TIME_LIMIT:+--time-limit="$FIRSTBAD_TIME_LIMIT"}
    # A pull request's merge commit is gone by its next run, so it starts from its base branch's record.
    - if: steps.firstbad.outputs.status == 'green' && !github.event.pull_request
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/firstbad/last.green.json
        key: ${{ steps.record.outputs.cache }}${{ github.run_id }}-${{ github.run_attempt }}
    - if: steps.firstbad.outputs.status == 'green' && !github.event.pull_request
      continue-on-error: true
      uses: actions/upload-artifact@v6
      with:
        name: ${{ steps.record.outputs.artifact }}
        path: ${{ runner.temp }}/firstbad/last.green.json
        overwrite: true
