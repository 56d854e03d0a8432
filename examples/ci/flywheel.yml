# A pull request that changes policy.json is evaluated and gets a review. Merging it promotes.
# Copy this file to .github/workflows/, and the two scripts beside it to ci/. See docs/ci.md.
name: flywheel

on:
  # This event runs the workflow, the scorer and the tasks as they are on main. The only thing
  # that is taken from the pull request is the policy, and that is never run. Keep it so.
  pull_request_target:
    branches: [main]
    paths: [policy.json]
  push:
    branches: [main]
    paths: [policy.json]

permissions:
  contents: read

env:
  # These beat flywheel.toml, so an edit to that file cannot swap the history or its key.
  RUFLO_FLYWHEEL_LEDGER_PUBLIC_KEY: ${{ vars.FLYWHEEL_LEDGER_PUBLIC_KEY }}
  RUFLO_FLYWHEEL_LINEAGE: ${{ vars.FLYWHEEL_LINEAGE }}
  AWS_REGION: ${{ vars.AWS_REGION }}

# No `run` below holds an expression. Values reach the shell as variables, so they stay text.
defaults:
  run:
    shell: bash

jobs:
  # Hands the scorer the champion and the candidate.
  prepare:
    # Every evaluation spends a test, so strangers' forks get none.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    environment: flywheel-review
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - name: Read the candidate from git, which follows no link
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          mkdir "$RUNNER_TEMP/policies"
          git fetch --depth 1 origin "$COMMIT"
          git show "$COMMIT:policy.json" > "$RUNNER_TEMP/policies/candidate.json"
      - name: Read the champion from the store
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          : "${RUFLO_FLYWHEEL_LEDGER_PUBLIC_KEY:?Set the variable FLYWHEEL_LEDGER_PUBLIC_KEY.}"
          python ci/store.py champion > "$RUNNER_TEMP/policies/champion.json"
      - uses: actions/upload-artifact@v4
        with: { name: policies, path: "${{ runner.temp }}/policies" }

  # Has no secret, so a scorer that a policy leads astray can neither sign nor write the store.
  score:
    needs: prepare
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with: { name: policies, path: "${{ runner.temp }}/policies" }
      - name: Score both on the held-out tasks
        run: |
          mkdir "$RUNNER_TEMP/scores"
          python -m ci.score "$RUNNER_TEMP"/policies/{champion,candidate}.json \
            > "$RUNNER_TEMP/scores/scores.csv"
      - uses: actions/upload-artifact@v4
        with: { name: scores, path: "${{ runner.temp }}/scores" }

  # Signs and registers the result, good or bad, and only then shows it.
  review:
    needs: score
    runs-on: ubuntu-latest
    environment: flywheel-review
    permissions:
      contents: read
      pull-requests: write
    outputs:
      receipt: ${{ steps.register.outputs.receipt }}
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - uses: actions/download-artifact@v4
        with: { name: policies, path: "${{ runner.temp }}/policies" }
      - uses: actions/download-artifact@v4
        with: { name: scores, path: "${{ runner.temp }}/scores" }
      - name: Sign and register the receipt
        id: register
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          RUFLO_FLYWHEEL_SIGNING_KEY: ${{ secrets.FLYWHEEL_SIGNING_KEY }}
        # With --baseline, scores of a champion that has since been replaced count for nothing.
        run: |
          : "${RUFLO_FLYWHEEL_SIGNING_KEY:?Set the secret FLYWHEEL_SIGNING_KEY.}"
          ruflo-flywheel evaluate --scores "$RUNNER_TEMP/scores/scores.csv" \
            --baseline "$RUNNER_TEMP/policies/champion.json" \
            --candidate "$RUNNER_TEMP/policies/candidate.json" \
            --out "$RUNNER_TEMP/receipt.json"
          receipt=$(python ci/store.py id "$RUNNER_TEMP/receipt.json")
          echo "receipt=$receipt" >> "$GITHUB_OUTPUT"
          ruflo-flywheel show "$receipt" --markdown > "$RUNNER_TEMP/review.md"
      - name: Post the review
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/review.md"

  # Fails unless the receipt could be promoted now. After an approval, run just this job again.
  promotable:
    needs: review
    runs-on: ubuntu-latest
    environment: flywheel-review
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - name: Rehearse the promotion
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          RECEIPT: ${{ needs.review.outputs.receipt }}
        run: ruflo-flywheel promote "$RECEIPT" --dry-run

  # The only job with the ledger key. It is safe to run again.
  promote:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    environment: flywheel-promote
    steps:
      - uses: actions/checkout@v4
        with: { persist-credentials: false }
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install -r requirements.txt
      - name: Promote the receipt of exactly the policy that was merged
        env:
          ACTOR: ${{ github.actor }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          RUFLO_FLYWHEEL_LEDGER_KEY: ${{ secrets.FLYWHEEL_LEDGER_KEY }}
        run: |
          : "${RUFLO_FLYWHEEL_LEDGER_PUBLIC_KEY:?Set the variable FLYWHEEL_LEDGER_PUBLIC_KEY.}"
          receipt=$(python ci/store.py receipt policy.json)
          if [ "$receipt" = champion ]; then
            ruflo-flywheel recover
          else
            ruflo-flywheel promote "$receipt" --actor="$ACTOR" --confirm
          fi
