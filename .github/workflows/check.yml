name: Check the newest releases

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:
    inputs:
      pre:
        description: Check pre-releases too
        type: boolean
        default: false

permissions:
  contents: read

# Each run starts from the results of the one before.
concurrency: check

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      cases: ${{ steps.list.outputs.cases }}
      results-key: ${{ steps.key.outputs.key }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        shell: bash
        run: |
          cases=$(python3 dev.py nox --list --json --tags case | jq --compact-output 'map(.name)')
          echo "cases=$cases" >> "$GITHUB_OUTPUT"
      # Results carry over in the cache, so a change is red only once. Committing new ones starts afresh.
      - id: key
        run: echo "key=results-$(git rev-parse HEAD:results)" >> "$GITHUB_OUTPUT"

  check:
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        case: ${{ fromJSON(needs.plan.outputs.cases) }}
    env:
      CASE: ${{ matrix.case }}
      PRE: ${{ inputs.pre && 'yes' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: results
          key: ${{ needs.plan.outputs.results-key }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ needs.plan.outputs.results-key }}-
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/firstbad
          key: firstbad/${{ matrix.case }}/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: firstbad/${{ matrix.case }}/
      - run: python3 dev.py firstbad check "repro_cases/$CASE.py" --torch-backend cpu ${PRE:+--pre}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: result-${{ matrix.case }}
          path: results/${{ matrix.case }}.json
          if-no-files-found: ignore
          overwrite: true
      # All the cases share the repository's cache quota.
      - if: ${{ !cancelled() }}
        run: python3 dev.py firstbad cache prune --budget 600MB
      - if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: ~/.cache/firstbad
          key: firstbad/${{ matrix.case }}/${{ github.run_id }}-${{ github.run_attempt }}

  merge:
    needs: [plan, check]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/cache/restore@v5
        with:
          path: results
          key: ${{ needs.plan.outputs.results-key }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ${{ needs.plan.outputs.results-key }}-
      - uses: actions/download-artifact@v7
        with:
          pattern: result-*
          path: results
          merge-multiple: true
      - run: |
          python3 dev.py firstbad report --html results.html
          cat results/results.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v5
        with:
          path: results
          key: ${{ needs.plan.outputs.results-key }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v6
        with:
          name: results
          path: |
            results
            results.html
          overwrite: true
