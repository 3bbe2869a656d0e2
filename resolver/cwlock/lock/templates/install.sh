say() { printf '%s\n' "$@" >&2; }
die() { say "error: $1" "hint: $2"; exit 2; }

uv=${UV:-$(command -v uv)} || die 'uv is not on PATH' 'install it with: pip install uv'
case $venv in /*) ;; *) venv=$PWD/$venv ;; esac
python=$venv/bin/python
export UV_PREVIEW_FEATURES="${UV_PREVIEW_FEATURES:-pylock}"

make_environment() {
    [ -x "$python" ] || "$uv" venv --no-project --python "$1" "$venv" || exit 1
}

# Makes the environment match the lock. One that holds cwlock or this uv keeps its other packages.
uv_sync() {
    if [ -e "$venv/bin/cwlock" ] || [ "$uv" -ef "$venv/bin/uv" ]; then
        "$uv" pip install -r "$lock" --python "$python" "$@"
    else
        "$uv" pip sync "$lock" --python "$python" "$@"
    fi
}
