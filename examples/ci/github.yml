# Plans each pull request, and applies the main branch, through an Underpin gateway.
# Copy it to .github/workflows/. docs/ci.md tells how to set its variables and its secret.
name: Underpin

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  UNDERPIN_URL: ${{ vars.UNDERPIN_URL }}
  UNDERPIN_STACK: web

jobs:
  plan:
    # A fork gets no secret, and so cannot plan.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - &install
        name: Install Underpin
        env:
          DOWNLOAD: ${{ vars.UNDERPIN_DOWNLOAD }}
          SHA256: ${{ vars.UNDERPIN_SHA256 }}
          AUTHORITY: ${{ vars.UNDERPIN_AUTHORITY }}
        run: |
          mkdir "$RUNNER_TEMP/underpin"
          cd "$RUNNER_TEMP/underpin"
          curl --fail --silent --show-error --location --output underpin "$DOWNLOAD"
          echo "$SHA256  underpin" | sha256sum --check
          chmod +x underpin
          echo "$PWD" >> "$GITHUB_PATH"
          if [ -n "$AUTHORITY" ]; then
            echo "$AUTHORITY" > ca.pem
            echo "UNDERPIN_CA=$PWD/ca.pem" >> "$GITHUB_ENV"
          fi
      - name: Plan
        env:
          UNDERPIN_TOKEN: ${{ secrets.UNDERPIN_TOKEN }}
        run: underpin plan -input=false -report="$RUNNER_TEMP/plan.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          cat "$RUNNER_TEMP/plan.md" >> "$GITHUB_STEP_SUMMARY"
          gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"

  apply:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    concurrency: underpin-web
    steps:
      - uses: actions/checkout@v5
      - *install
      - name: Apply
        env:
          UNDERPIN_TOKEN: ${{ secrets.UNDERPIN_TOKEN }}
        # The run of a job that was killed goes on, and this one waits for it.
        run: underpin apply -auto-approve -input=false -lock-timeout=30m -report="$GITHUB_STEP_SUMMARY"
