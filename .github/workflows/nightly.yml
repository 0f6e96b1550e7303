name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      time:
        description: How long each shard searches
        default: 2h

permissions:
  contents: read

jobs:
  search:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      TIME: ${{ inputs.time || '2h' }}
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && cargo install --locked cargo-fuzz
      - run: cargo xtask nightly --time "$TIME" --shard "$SHARD" --seed "$GITHUB_RUN_ID"
      - name: Upload the report and any shrunk cases
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: heapsim-out

  install:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && cargo test -- --ignored install

  merge:
    needs: search
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: heapsim-out
          merge-multiple: true
      - run: rustup update stable
      - run: cargo xtask merge heapsim-out/nightly-*.json > heapsim-out/merged.json
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: nightly
          path: heapsim-out
