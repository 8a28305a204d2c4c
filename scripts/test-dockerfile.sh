#!/usr/bin/env bash
# Builds examples/docker/Dockerfile with buildah and runs the images. See docs/guides/docker.md.
# shellcheck disable=SC2016 # Single-quoted commands are expanded in the container.
set -euo pipefail

usage() {
    cat <<'EOF'
Usage: test-dockerfile.sh [--gpu TARGET] [--check COMMAND] BINARY [PACKAGE...]

Needs root, buildah, debootstrap and the network, but no Docker engine or image registry.

  PACKAGE...       install these instead of the example's environment.yml
  --gpu TARGET     the target of the lock, and the GPU build argument (default: none)
  --check COMMAND  a shell command that must succeed in the image
                   (default: import torch, unless packages are given)

The Debian root is kept in ${XDG_CACHE_HOME:-~/.cache}/gpuenv-dev; images go under ${TMPDIR:-/var/tmp}.
EOF
}

die() {
    printf 'error: %s\n' "$1" >&2
    exit "${2:-1}"
}

step() {
    printf '\n== %s\n' "$1" >&2
}

# Private storage and cache mounts, so that the machine's own images are left alone.
buildah() {
    TMPDIR=$work BUILDAH_ISOLATION=chroot command buildah --root "$work/storage" --runroot "$work/run" "$@"
}

clean_up() {
    buildah rm --all >/dev/null || true
    # The overlay driver leaves its folder mounted.
    if mountpoint -q "$work/storage/overlay"; then umount "$work/storage/overlay"; fi
    rm -rf --one-file-system "$work"
}

make_base_image() {
    local debian=${XDG_CACHE_HOME:-$HOME/.cache}/gpuenv-dev/bookworm container
    if [[ ! -d $debian ]]; then
        rm -rf --one-file-system "$debian.partial"
        mkdir -p "$debian.partial"
        debootstrap --variant=minbase bookworm "$debian.partial" >&2
        mv "$debian.partial" "$debian"
    fi
    container=$(buildah from scratch)
    buildah add --quiet "$container" "$debian" /
    # Behind a TLS proxy, the image must trust what this machine trusts.
    if compgen -G '/usr/local/share/ca-certificates/*' >/dev/null; then
        buildah add --quiet "$container" /usr/local/share/ca-certificates /usr/local/share/ca-certificates
    fi
    buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
    buildah commit --quiet --rm "$container" localhost/debian
}

make_context() {
    local package quote="'"
    mkdir "$context"
    cp "$root"/examples/docker/{Dockerfile,environment.yml} "$context"
    install -m 755 "$binary" "$context/gpuenv"
    if ((${#packages[@]})); then
        {
            printf 'channels: [conda-forge]\ndependencies:\n'
            for package in "${packages[@]}"; do printf "  - '%s'\n" "${package//$quote/$quote$quote}"; done
        } >"$context/environment.yml"
    fi
    # Only activation sets this, whereas the image's ENV alone would get PATH right.
    printf 'variables:\n  SET_BY_ACTIVATION: "two words"\n' >>"$context/environment.yml"
    lock_context "$gpu"
}

lock_context() {
    rm -f "$context/gpuenv.lock"
    (cd "$context" && GPUENV_ROOT=$work/gpuenv ./gpuenv sync -y --gpu "$1")
    rm -rf "$context/.gpuenv"
    chmod -R a+rX "$context"
}

build_image() {
    buildah build --layers --pull-never --build-arg BASE=localhost/debian \
        --build-arg "GPU=$gpu" "$@" "$context" >&2
}

# `buildah run` skips the entry point, so it is read from the image and spelled out.
run_entry_point() {
    buildah run --user "$user" "$container" -- env "HOME=$home" "${entry_point[@]}" "$@"
}

test_final_image() {
    local status=0
    run_entry_point sh -ec '
        test "$CONDA_PREFIX" = /app/.gpuenv
        test "${PATH%%:*}" = /app/.gpuenv/bin
        test "$SET_BY_ACTIVATION" = "two words"' || die "the entry point did not activate the environment"
    buildah run --user "$user" "$container" -- env PATH=/later:/app/.gpuenv/bin:/usr/bin:/bin "${entry_point[@]}" \
        sh -c 'test "${PATH%%:*}" = /later' || die "the entry point discarded a later PATH"
    run_entry_point sh -c '! command -v gpuenv && test ! -e /var/cache/gpuenv' ||
        die "gpuenv or its cache is in the final image"
    [[ $(run_entry_point printf '%s|' 'a b' '$HOME') == 'a b|$HOME|' ]] || die "the entry point changed the arguments"
    run_entry_point sh -c 'exit 7' 2>/dev/null || status=$?
    ((status == 7)) || die "the entry point turned exit status 7 into $status"
    run_entry_point sh -c "$check" || die "the check failed: $check"
}

test_single_stage() {
    local container
    container=$(buildah from --pull-never localhost/installer)
    buildah run --user "$user" --volume "$context:/src:ro" "$container" -- env "HOME=$home" bash -ec '
        files() { find / -xdev -path /tmp/env -prune -o -type f -print 2>/dev/null | sort; }
        before=$(files)
        gpuenv create -y --no-cache -p /tmp/env -f /src/gpuenv.lock --gpu "$1"
        if ! diff <(echo "$before") <(files); then
            echo "error: --no-cache left files outside the environment" >&2
            exit 1
        fi
        gpuenv doctor -p /tmp/env --gpu "$1"
        gpuenv run -p /tmp/env sh -c "$2"' bash "$gpu" "$check" || die "the single-stage steps failed"
    buildah rm "$container" >/dev/null
}

expect_stale_lock() {
    local log=$work/refusal.log
    if build_image 2>"$log"; then die "$1 was built"; fi
    grep -Eq '^error: .*gpuenv.lock' "$log" || die "the build failed for another reason: $(tail -n 5 "$log")"
}

test_wrong_lock_is_refused() {
    printf 'channels: [conda-forge]\ndependencies: [libxgboost]\n' >"$context/environment.yml"
    expect_stale_lock "a stale lock"
    lock_context none
    gpu=12.4,a100 expect_stale_lock "a lock for no GPU"
}

gpu=none check=''
while [[ ${1:-} == -* ]]; do
    case $1 in
        -h | --help) usage && exit ;;
        --gpu | --check)
            [[ ${2:-} ]] || die "$1 needs a value" 2
            if [[ $1 == --gpu ]]; then gpu=$2; else check=$2; fi
            shift
            ;;
        *) die "unknown option '$1'; see --help" 2 ;;
    esac
    shift
done
[[ -f ${1:-} ]] || die "give the path of a gpuenv binary; see --help" 2
binary=$(realpath -- "$1")
packages=("${@:2}")
((${#packages[@]})) || check=${check:-'python -c "import torch; print(torch.__version__)"'}
check=${check:-true}

((EUID == 0)) || die "debootstrap and buildah's chroot isolation need root"
for tool in buildah debootstrap; do
    type -P "$tool" >/dev/null || die "$tool is not installed"
done

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
work=$(mktemp -d -p "${TMPDIR:-/var/tmp}")
context=$work/context
trap clean_up EXIT

step "Making the base image"
make_base_image >/dev/null
make_context

step "Building the Dockerfile"
build_image --target installer --tag localhost/installer
build_image --tag localhost/final
mapfile -t entry_point < <(buildah inspect --type image \
    --format '{{range .OCIv1.Config.Entrypoint}}{{println .}}{{end}}' localhost/final | sed '/^$/d')
container=$(buildah from --pull-never localhost/final)

# The second user has no passwd entry, and a home folder that cannot be created.
for account in 0:/root 12345:/nonexistent; do
    user=${account%%:*}:${account%%:*} home=${account#*:}
    step "The final image, as $user"
    test_final_image
    step "A single stage with --no-cache, as $user"
    test_single_stage
done
step "A stale lock, and a lock for another target"
test_wrong_lock_is_refused
step "All passed"
