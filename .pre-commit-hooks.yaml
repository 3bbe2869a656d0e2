# Requirement files can have any name and include each other, so the first two hooks always run.
- id: cwlock-check
  name: cwlock check
  description: Fail when a lock is stale or was edited. Offline, and writes nothing.
  entry: cwlock check --quiet
  language: python
  pass_filenames: false
  always_run: true
- id: cwlock-resolve
  name: cwlock resolve
  description: Bring the locks up to date with their inputs, keeping existing pins.
  entry: cwlock resolve --quiet
  language: python
  pass_filenames: false
  always_run: true
- id: cwlock-audit
  name: cwlock audit
  description: Fail when another tool's lock will not run on the GPUs in `args` or the settings.
  entry: cwlock audit --quiet --each
  language: python
  files: (^|/)(uv\.lock|poetry\.lock|Pipfile\.lock|pylock\.([^./]+\.)?toml|requirements\.txt)$
  require_serial: true
