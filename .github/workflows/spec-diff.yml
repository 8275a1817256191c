# Shows a pull request's changes to the spec in the job's summary, and fails on
# a breaking one.
name: spec-diff

on:
  pull_request:

permissions:
  contents: read

jobs:
  spec-diff:
    runs-on: ubuntu-latest
    steps:
      # The checkout is a merge commit, whose first parent is the base branch.
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
      - uses: actions/setup-go@v5
        with:
          go-version-file: gen/go.mod
          cache-dependency-path: gen/go.sum
      - name: Compare the spec with the base branch
        shell: bash # for pipefail
        run: make --silent spec-diff BASE=HEAD^1 | tee -a "$GITHUB_STEP_SUMMARY"
