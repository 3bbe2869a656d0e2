case $(uname) in Darwin) caches=$HOME/Library/Caches ;; *) caches=$HOME/.cache ;; esac
builds=${CWLOCK_CACHE_DIR:-${XDG_CACHE_HOME:-$caches}/cwlock}/builds
release=none lacking=

# is_built NAME=KEY...: these very builds are installed.
is_built() {
    [ -z "${CWLOCK_REBUILD:-}" ] && [ -x "$python" ] && missing=$(inventory unbuilt "$@") &&
        [ -z "$missing" ]
}

# check_nvcc MAJOR HINT SM...
check_nvcc() {
    major=$1 hint=$2
    shift 2
    if [ -n "${CUDA_HOME:-}" ]; then
        nvcc=${CUDA_HOME%/targets/*}/bin/nvcc
        [ -x "$nvcc" ] || die "CUDA_HOME is $CUDA_HOME, which has no bin/nvcc" "$hint"
    else
        nvcc=$(command -v nvcc) || die 'the source builds need nvcc, which is not on PATH' "$hint"
    fi
    release=$("$nvcc" --version | sed -n 's/.*release [0-9.]*, V\([0-9.]*\).*/\1/p')
    [ "${release%%.*}" = "$major" ] ||
        die "$nvcc is CUDA ${release:-of unknown release}, and this lock needs CUDA $major" "$hint"
    for sm; do
        "$nvcc" --list-gpu-code | grep -qx "sm_$sm" ||
            die "$nvcc is CUDA $release, which cannot compile for sm_$sm" "$hint"
    done
}

# try_nvcc MAJOR HINT SM...: for builds that may never call it.
try_nvcc() {
    if lacking=$(check_nvcc "$@" 2>&1); then check_nvcc "$@"; fi
}

# torch looks in these places, in this order.
check_hipcc() {
    for home in "${ROCM_HOME:-}" "${ROCM_PATH:-}"; do
        [ -z "$home" ] || [ -x "$home/bin/hipcc" ] ||
            die "$home has no bin/hipcc" 'point ROCM_HOME or ROCM_PATH at an installed ROCm'
        [ -z "$home" ] || return 0
    done
    command -v hipcc >/dev/null || [ -x /opt/rocm/bin/hipcc ] ||
        die 'the source builds need hipcc, which is not on PATH' 'install ROCm, or set ROCM_PATH'
}

# check_gcc NAME MAJOR
check_gcc() {
    cxx=${CXX:-c++}
    macros=$(echo | $cxx -dM -E -x c++ - 2>/dev/null) ||
        die "$1 needs a C++ compiler, and $cxx does not run" "install GCC $2 or newer"
    case $macros in *__clang__*) return ;; esac
    found=$(printf '%s\n' "$macros" | sed -n 's/^#define __GNUC__ //p')
    [ "${found:-$2}" -ge "$2" ] || die "$1 needs GCC $2 or newer, and $cxx is GCC $found" \
        "install one, and name it in CC, CXX and CUDAHOSTCXX"
}

use_toolkit() {
    # The nvcc on PATH may be a wrapper or a link; the program itself knows where it lies.
    real=$(readlink -f "$nvcc")
    here=$("$real" --dryrun -c probe.cu 2>&1 | sed -n 's/^#\$ _HERE_=//p')
    root=$(cd "${here:-${real%/*}}/.." && pwd)
    CUDA_HOME=$root CUDACXX=$root/bin/nvcc PATH=$venv/bin:$root/bin:$PATH
    includes=
    # conda keeps the toolkit's headers and libraries apart, under targets/.
    for folder in "$root"/targets/*; do
        [ -x "$folder/bin/nvcc" ] || continue
        CUDA_HOME=$folder PATH=$PATH:$root/nvvm/bin
        includes=:$folder/include:$folder/include/cccl
        export LIBRARY_PATH="$folder/lib:$folder/lib/stubs${LIBRARY_PATH:+:$LIBRARY_PATH}"
    done
    # torch's headers include cuBLAS's and others', which a small toolkit lacks and the wheels have.
    for folder in "$venv"/lib/python*/site-packages/nvidia/*/include; do
        case $folder in */cuda_runtime/include | */cuda_nvcc/include) continue ;; esac
        if [ -d "$folder" ]; then includes=$includes:$folder; fi
    done
    includes=${CPATH:-}$includes
    export CUDA_HOME CUDACXX PATH CPATH="${includes#:}"
}

# count_jobs GB: as many jobs of that size as fit in free memory, and at most one per core.
count_jobs() {
    if [ -r /proc/meminfo ]; then
        kb=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) cores=$(nproc)
    else
        # macOS does not say what is free, so half of its memory is taken.
        kb=$(($(sysctl -n hw.memsize) / 2048)) cores=$(sysctl -n hw.ncpu)
    fi
    for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
        limit=$(grep -sx '[0-9][0-9]*' "$file") || continue
        if [ $((limit / 1024)) -lt "$kb" ]; then kb=$((limit / 1024)); fi
    done
    fit=$((kb / 1048576 / $1))
    echo $((fit < 1 ? 1 : fit < cores ? fit : cores))
}

# build NAME KEY JOBS_VARIABLE JOB_GB ISOLATION VARIABLE=VALUE...
# uv's cache ignores torch, the toolkit and the GPU, so each combination gets a cache of its own.
build() {
    name=$1 key=$2 cache=$builds/$1-$2-$release
    if is_built "$name=$key"; then return; fi
    limit=$3=$(printenv "$3" || count_jobs "$4")
    case $5 in isolated) in_place= ;; *) in_place=--no-build-isolation-package=$name ;; esac
    shift 5
    say "Building $name (toolkit: $release) with $* $limit"
    if [ -n "${CWLOCK_REBUILD:-}" ]; then rm -rf -- "$cache"; fi
    "$uv" pip uninstall --quiet --python "$python" "$name" || exit 1
    (
        export "$limit" "$@" PATH="$venv/bin:$PATH"
        uv_install -r "$effective" --group "build-$name" $in_place --cache-dir "$cache"
    ) && inventory note "$name=$key" && return
    [ -z "$lacking" ] || say "If the build of $name looked for CUDA, this is why it failed:" "$lacking"
    exit 1
}
