name: cwlock
description: Check a project's locks, and write what changed in them to the job summary.
inputs:
  directory:
    description: The folder that holds the locks.
    default: .
  base:
    description: The commit to compare with. Without one, the locks are only checked.
    default: ${{ github.event.pull_request.base.sha || github.event.before }}
  strict:
    description: Whether the locks' own warnings fail the check too.
    default: "false"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - name: Install cwlock
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/cwlock"
        "$RUNNER_TEMP/cwlock/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Check and compare the locks
      shell: bash
      working-directory: ${{ inputs.directory }}
      env:
        BASE: ${{ inputs.base }}
        STRICT: ${{ inputs.strict }}
      run: |
        cwlock=$RUNNER_TEMP/cwlock/bin/cwlock
        options=(check)
        if [ "$STRICT" = true ]; then options+=(--strict); fi
        status=0
        "$cwlock" "${options[@]}" || status=$?
        if [ "$status" != 0 ]; then
          printf '%s\n\n' '**The locks do not pass the check.** The log says why.' >> "$GITHUB_STEP_SUMMARY"
        fi
        # The first push of a branch has only zeros for a base.
        if [ -n "${BASE//0/}" ]; then
          if ! base=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
            git fetch --quiet --no-tags --depth=1 -- origin "$BASE" && base=FETCH_HEAD
          fi
          if [ -z "$base" ] || ! "$cwlock" diff --markdown "$base:." . >> "$GITHUB_STEP_SUMMARY"; then
            echo '::warning::The locks could not be compared with the base commit.'
          fi
        fi
        exit "$status"
