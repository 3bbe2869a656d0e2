say() { printf '%s\n' "$@" >&2; }
die() { say "error: $1" "hint: $2"; exit 2; }

uv=${UV:-$(command -v uv)} || die 'uv is not on PATH' 'install it with: pip install uv'
case $venv in /*) ;; *) venv=$PWD/$venv ;; esac
export UV_PREVIEW_FEATURES="${UV_PREVIEW_FEATURES:-pylock}"
python=$venv/bin/python
effective=$venv/.cwlock/pylock.toml

inventory() { inventory_program | "$python" -I - "$venv" "$lock" "$project" "$@"; }

make_environment() {
    [ ! -x "$python" ] || return 0
    "$uv" venv --no-project --python "$1" "$venv" || exit 1
    inventory made || exit
}

# log_in ORIGIN INDEX USER_VARIABLE PASSWORD_VARIABLE USER PASSWORD SECRET ADVICE
log_in() {
    if [ -z "$(printenv "$3")$(printenv "$4")" ]; then
        if [ -z "$7" ]; then [ -z "$8" ] || say "$8"; return; fi
        export "$3=$5" "$4=$6"
    fi
    count=${GIT_CONFIG_COUNT:-0}
    export UV_INDEX="${UV_INDEX:-} $2" GIT_CONFIG_COUNT=$((count + 1)) \
        "GIT_CONFIG_KEY_$count=credential.$1.helper" \
        "GIT_CONFIG_VALUE_$count=!printf 'username=%s\\npassword=%s\\n' \"\$$3\" \"\$$4\" #"
}

install_wheels() {
    again=$(inventory prepare) || exit
    "$uv" pip install -r "$effective" --python "$python" $again "$@" || exit 1
    inventory note || exit
}

# Nothing is removed until the lock is installed, so a failed download leaves what was there.
uv_sync() {
    install_wheels "$@"
    unwanted=$(inventory unwanted "$uv") || exit
    [ -n "$unwanted" ] || return 0
    "$uv" pip uninstall --python "$python" $unwanted || exit 1
    install_wheels --quiet "$@"
}
