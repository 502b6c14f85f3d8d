# For GitHub Actions: copy to .github/workflows/. A failed gate exits 4, which fails the check.
name: evaluate
on: [pull_request]

permissions:
  contents: read
  pull-requests: write

jobs:
  evaluate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Install Steelyard
        # A repository variable, such as git+https://HOST/steelyard.git@COMMIT. It is not on PyPI.
        run: pip install "steelyard[gcp] @ $SOURCE"
        env:
          SOURCE: ${{ vars.STEELYARD_SOURCE }}

      # Saved judge replies, so that only changed rows are paid for, and an unfinished run.
      - uses: actions/cache/restore@v4
        with:
          path: steelyard-runs
          key: steelyard-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: |
            steelyard-${{ github.run_id }}-
            steelyard-

      - name: Evaluate
        # The id is the same when the workflow is run again, so that attempt continues this one.
        run: >-
          steelyard run "$JOB" --output steelyard-runs --run-id "ci-$GITHUB_RUN_ID"
          --markdown result.md --junit gates.xml
        env:
          JOB: evals/job.yaml
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}

      - name: Comment on the pull request
        if: always() && hashFiles('result.md') != ''
        run: gh pr comment "$PULL" --body-file result.md --edit-last --create-if-none
        env:
          PULL: ${{ github.event.pull_request.html_url }}
          GH_TOKEN: ${{ github.token }}
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: steelyard-runs
          key: steelyard-${{ github.run_id }}-${{ github.run_attempt }}

      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report-${{ github.run_attempt }}
          path: |
            steelyard-runs/ci-${{ github.run_id }}/report.html
            gates.xml
