# Deploys firestore-relay to staging, and then to production. deploy.md says how to set it up.
name: Deploy

on:
  push:
    branches: [main]

concurrency: deploy

permissions:
  contents: read
  id-token: write

jobs:
  staging:
    environment: staging
    env:
      PROJECT: staging
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps: &steps
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # It keeps the emulator on which the hook tries your security rules.
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/firestore-relay
            ~/.cache/firebase
          key: relay-${{ hashFiles('functions/firestore_relay/emulator/pins/*') }}
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.DEPLOYER }}
      - run: npx firebase-tools@15.38.1 deploy --only functions:firestore-relay,firestore --project "$PROJECT" --non-interactive
      - run: functions/venv/bin/firestore-relay status --wait --project "$PROJECT"

  production:
    needs: staging
    environment: production
    env:
      PROJECT: production
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps: *steps
