name: Refresh the catalogue
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:
permissions:
  contents: write
  pull-requests: write
concurrency: catalogue
env:
  GH_TOKEN: ${{ github.token }}
  SHIPPED: indexes/cwlock_indexes/catalogue.txt
  # Named, so that an index that is down fails the run and is not skipped.
  CWLOCK_INDEXES: pypi,pytorch,vllm,vllm-nightly
# A run that stops early has saved every wheel that it finished, and the next goes on from there.
jobs:
  # For all the indexes, as the assets of one release, whose address never changes.
  publish:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e .
      - name: Start from the published one, or else the shipped one
        run: |
          if gh release view catalogue > /dev/null; then
            gh release download catalogue --dir published
          else
            mkdir published
            cp "$SHIPPED" "$SHIPPED.symbols" published
            gh release create catalogue published/* --latest=false --title Catalogue \
              --notes 'Scanned wheels, refreshed weekly. See docs/catalogue.md.'
          fi
      - run: cwlock index refresh -o published/catalogue.txt
        timeout-minutes: 300
      - name: Publish the symbols, and then the rows that name them
        if: ${{ !cancelled() }}
        run: |
          gh release upload catalogue published/catalogue.txt.symbols --clobber
          gh release upload catalogue published/catalogue.txt --clobber
  # For PyPI alone, which keeps the package small.
  ship:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e .
      - run: |
          cwlock index refresh -o "$SHIPPED"
          python benchmarks/catalogue_projects.py "$SHIPPED"
        env:
          CWLOCK_INDEXES: pypi
        timeout-minutes: 300
      - run: python locks/refresh.py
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
