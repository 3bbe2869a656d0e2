name: Refresh the catalogue
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
jobs:
  refresh:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    env:
      # Named, so that an index that is down fails the run and is not skipped.
      CWLOCK_INDEXES: pypi,pytorch,vllm,vllm-nightly
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e .
      - run: cwlock index refresh -o indexes/cwlock_indexes/catalogue.txt
        timeout-minutes: 300
      - run: python locks/refresh.py
      # A run that stops early has saved every wheel that it finished, and the next goes on from there.
      - name: Propose what changed
        if: ${{ !cancelled() }}
        run: |
          git diff --quiet && exit 0
          git switch -c "catalogue-$GITHUB_RUN_ID"
          git -c user.name='github-actions[bot]' \
              -c user.email='github-actions[bot]@users.noreply.github.com' \
              commit -am 'Refresh the catalogue and the reference pins'
          git push -u origin HEAD
          gh pr create --fill
