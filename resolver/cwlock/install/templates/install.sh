say() { printf '%s\n' "$@" >&2; }
die() { say "error: $1" "hint: $2"; exit 2; }

uv=${UV:-$(command -v uv)} || die 'uv is not on PATH' 'install it with: pip install uv'
case $venv in /*) ;; *) venv=$PWD/$venv ;; esac
export UV_PREVIEW_FEATURES="${UV_PREVIEW_FEATURES:-pylock}"
python=$venv/bin/python
effective=$venv/.cwlock/pylock.toml

inventory() {
    inventory_program |
        "$python" -I - "$venv" "$lock" "$scratch/lock.toml" "$project" "$omitted" "$@"
}

# uv checks each hash of the lock. Requiring them would make it refuse any range in a constraint.
uv_install() { "$uv" pip install --python "$python" --no-require-hashes --verify-hashes "$@"; }

# Every step reads this copy, so a lock that is replaced meanwhile is not taken as installed.
copy_lock() {
    [ -r "$lock" ] || die "there is no lock at $lock" 'run this in the folder where it was printed'
    scratch=$(mktemp -d) || exit 1
    trap 'rm -rf -- "$scratch"' EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
    cat <"$lock" >"$scratch/lock.toml"
}

# choose_settings PACKAGE=VARIABLE...
choose_settings() {
    uv_config_program | "$python" -I - "$scratch/uv.toml" "$@" || exit 1
    [ ! -f "$scratch/uv.toml" ] || export UV_CONFIG_FILE="$scratch/uv.toml"
}

# check_uv MAJOR MINOR PATCH
check_uv() {
    found=$("$uv" --version | sed -n 's/^uv \([0-9]*\.[0-9]*\.[0-9]*\).*/\1/p')
    oldest=$(printf '%s\n' "$found" "$1.$2.$3" | sort -t. -k1,1n -k2,2n -k3,3n | head -n 1)
    [ -z "$found" ] || [ "$oldest" = "$1.$2.$3" ] ||
        die "this needs uv $1.$2.$3 or newer, and $uv is $found" 'upgrade it with: pip install -U uv'
}

# make_environment VERSION
make_environment() {
    if [ ! -x "$python" ] && [ -f "$venv/pyvenv.cfg" ]; then
        # Its Python was uninstalled. This links another, and removes nothing.
        "$uv" venv --no-project --allow-existing --python "$1" "$venv" || exit 1
    fi
    clear=
    if [ -x "$python" ]; then
        clear=$(inventory replacement "$1" "$uv") || exit
        [ -n "$clear" ] || return 0
    fi
    "$uv" venv --no-project $clear --python "$1" "$venv" || exit 1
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
    uv_install -r "$effective" $again "$@" || exit 1
    inventory note || exit
}

# Nothing is removed until the lock is installed, so a failed download leaves what was there.
uv_sync() {
    install_wheels
    unwanted=$(inventory unwanted "$uv") || exit
    [ -n "$unwanted" ] || return 0
    "$uv" pip uninstall --python "$python" $unwanted || exit 1
    install_wheels --quiet
}

# Through a file, since uv rebuilds a folder that is named on its command line.
install_project() {
    inside=$(inventory editable "$1") || exit
    uv_install --no-deps -r "$venv/.cwlock/project.txt" ${inside:+"--directory=$1"} && return
    say 'error: the project itself was not installed' 'hint: --no-install-project leaves it out'
    exit 1
}
