#!/usr/bin/env bash
# Tests gpuenv against a real GPU, without the network. See docs/concepts/launching.md.
set -euo pipefail

usage() {
    cat <<'END'
Usage: check-hardware.sh BINARY [ENV]

Compares what the gpuenv at BINARY says with what this machine's GPUs do, and prints a table.
ENV is the name or the folder of an environment, on which `doctor --launch` is run.

For NVIDIA it needs nvidia-smi and nvcc. nvcc is $NVCC, else that of ENV, else the one on PATH.
If ENV was made with --with-compat, the driver that its programs get is checked too.
For AMD it needs rocminfo, and hipcc or $HIPCC.
The exit status is 0 if all agrees, 1 if something does not, and 2 if the checks could not start.
END
}

die() {
    printf 'error: %s\n' "$1" >&2
    exit 2
}

# row CHECK GPUENV MACHINE RESULT
row() {
    local cell
    for cell in "$@"; do printf '| %s ' "${cell//|/\\|}"; done
    printf '|\n'
    case $4 in
    ok) passed=$((passed + 1)) ;;
    FAILED) failed=$((failed + 1)) ;;
    esac
}

# compare CHECK GPUENV MACHINE
compare() {
    if [ -n "$2" ] && [ "$2" = "$3" ]; then row "$@" ok; else row "$@" FAILED; fi
}

# Prints the text of each key of that name, from gpuenv's indented JSON on standard input.
json_texts() {
    sed -n "s/^ *\"$1\": \"\(.*\)\",\{0,1\}\$/\1/p"
}

in_one_line() {
    sort | paste -s -d ' ' -
}

find_nvcc() {
    if [ -n "${NVCC:-}" ]; then
        nvcc=("$NVCC")
    elif [ ${#place[@]} -gt 0 ] && "$gpuenv" run "${place[@]}" nvcc --version >/dev/null 2>&1; then
        nvcc=("$gpuenv" run "${place[@]}" nvcc)
    else
        nvcc=(nvcc)
    fi
    toolkit=$("${nvcc[@]}" --version 2>/dev/null | sed -n 's/.*release \([0-9.]*\),.*/\1/p') || true
    [ -n "$toolkit" ] || die "nvcc was not found; set NVCC, or name an environment that has cuda-nvcc"
    [ "${toolkit%%.*}" -le "${cuda%%.*}" ] ||
        die "programs from nvcc $toolkit cannot run on a driver for CUDA $cuda; set NVCC to one of CUDA ${cuda%%.*}"
    mapfile -t known < <("${nvcc[@]}" --list-gpu-code | sed -n 's/^sm_\([0-9]*\)$/\1/p' | sort -n)
    [ ${#known[@]} -gt 0 ] || die "nvcc $toolkit does not list its architectures; set NVCC to a newer one"
}

check_probe() {
    local probe
    probe=$("$gpuenv" gpu --json) || true
    compare "Probe: state" "$(json_texts state <<<"$probe")" ready
    compare "Probe: the driver's CUDA" "$(json_texts cuda <<<"$probe")" "$cuda"
    compare "Probe: capabilities" "$(json_texts compute_capability <<<"$probe" | in_one_line)" \
        "$(in_one_line <<<"$capabilities")"
}

# The program launches a kernel on the first device of the capability that it is given. Its last line
# is `ran`, `wrong result`, `no such device`, or CUDA's error number.
write_program() {
    cat >"$work/sample.cu" <<'END'
#include <cstdio>
#include <cstdlib>

__global__ void answer(int *result) { *result = 42; }

static void check(cudaError_t error) {
    if (error != cudaSuccess) {
        printf("\nerror %d\n", error);
        exit(1);
    }
}

static void choose_device(int capability) {
    int count, major, minor;
    check(cudaGetDeviceCount(&count));
    for (int device = 0; device < count; device++) {
        check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
        check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
        if (major * 10 + minor == capability) {
            return check(cudaSetDevice(device));
        }
    }
    puts("\nno such device");
    exit(1);
}

int main(int, char **arguments) {
    int *on_device, result = 0;
    choose_device(atoi(arguments[1]));
    check(cudaMalloc(&on_device, sizeof result));
    check(cudaMemcpy(on_device, &result, sizeof result, cudaMemcpyHostToDevice));
    answer<<<1, 1>>>(on_device);
    check(cudaGetLastError());
    check(cudaMemcpy(&result, on_device, sizeof result, cudaMemcpyDeviceToHost));
    puts(result == 42 ? "\nran" : "\nwrong result");
}
END
}

# `doctor` reads any folder that is laid out as a virtual environment, so the program becomes a wheel's file.
lay_out_wheel() {
    local metadata=$work/venv/lib/python3/site-packages/sample-1.dist-info
    mkdir -p "$metadata" "$work/venv/bin"
    printf 'Name: sample\nVersion: 1\n' >"$metadata/METADATA"
    printf '../../../bin/sample,,\n' >"$metadata/RECORD"
}

# Prints the verdict that really launching the program gives, or what else has happened.
verdict_by_launching() {
    local without_jit with_jit
    without_jit=$(CUDA_DISABLE_PTX_JIT=1 timeout 60 "$work/venv/bin/sample" "$1" 2>&1 | tail -n 1) || true
    with_jit=$(timeout 60 "$work/venv/bin/sample" "$1" 2>&1 | tail -n 1) || true
    case $without_jit,$with_jit in
    ran,ran) echo native ;;
    *,ran) echo jit ;;
    *,"error 209" | *,"error 222") echo none ;;
    *) echo "${with_jit:-no answer}" ;;
    esac
}

# Prints the status that `doctor --launch` gives the program on the first device of that capability.
status_by_doctor() {
    { "$gpuenv" doctor -p "$work/venv" --launch 2>&1 || true; } | awk -v device="(sm_$1)" '
        $1 == "Device" { is_wanted = $NF == device }
        is_wanted && $1 == "package" && !status { status = $3 }
        END { print status ? status : "nothing loaded" }'
}

# check_build CAPABILITY DESCRIPTION VIRTUAL_ARCHITECTURE CODE
check_build() {
    local device=$1 name="sm_$1: $2 ($4)" verdict launched status
    local build=("${nvcc[@]}" "-gencode=arch=compute_$3,code=$4" "$work/sample.cu" -o "$work/venv/bin/sample")
    # A dry run fails only for a target that this nvcc does not know.
    if ! "${build[@]}" --dryrun >/dev/null 2>&1; then
        row "$name" "" "nvcc $toolkit has no such target" skipped
        return
    fi
    if ! "${build[@]}" >"$work/nvcc.log" 2>&1; then
        row "$name" "" "nvcc failed: $(tail -n 1 "$work/nvcc.log")" FAILED
        return
    fi
    launched=$(verdict_by_launching "$device")
    if [ "$launched" = "no such device" ]; then
        row "$name" "" "CUDA_VISIBLE_DEVICES hides the device" skipped
        return
    fi
    builds=$((builds + 1))
    verdict=$("$gpuenv" doctor -p "$work/venv" --gpu "$cuda,sm_$device" --json | json_texts verdict) || true
    status=$(status_by_doctor "$device")
    case $verdict,$launched,$status in
    native,native,ok | jit,jit,ok | none,none,"error[no-kernel-image]" | none,none,"error[driver-too-old]")
        row "$name" "$verdict, --launch: $status" "$launched" ok
        ;;
    *) row "$name" "$verdict, --launch: $status" "$launched" FAILED ;;
    esac
}

check_builds() {
    local device=$1 generation=$(($1 / 10 * 10)) other
    check_build "$device" "machine code" "$device" "sm_$device"
    check_build "$device" "PTX only" "$device" "compute_$device"
    if [ "${known[0]}" -lt "$device" ]; then
        check_build "$device" "older PTX only" "${known[0]}" "compute_${known[0]}"
    fi
    if [ "$generation" != "$device" ]; then
        check_build "$device" "first of its generation" "$generation" "sm_$generation"
    fi

    # `a` targets begin with sm_90, and `f` targets with sm_100.
    if [ "$device" -ge 90 ]; then
        check_build "$device" "its own a target" "${device}a" "sm_${device}a"
    fi
    if [ "$device" -ge 100 ]; then
        check_build "$device" "its own f target" "${generation}f" "sm_${generation}f"
    fi
    if [ "$device" = 90 ]; then other=100a; else other=90a; fi
    check_build "$device" "PTX of another a target" "$other" "compute_$other"
    if [ "$generation" = 100 ]; then other=120f; else other=100f; fi
    check_build "$device" "PTX of another f target" "$other" "compute_$other"

    if [ "$generation" = 80 ]; then other=75; else other=80; fi
    check_build "$device" "another generation" "$other" "sm_$other"
}

check_environment() {
    if "$gpuenv" doctor "${place[@]}" --launch >"$work/doctor.log" 2>&1; then
        row "doctor --launch on the environment" passes "see below" ok
    else
        row "doctor --launch on the environment" fails "see below" FAILED
    fi
}

# The library is to be loaded exactly if its own note lists the host's branch, and that is an older one.
check_compat() {
    local library branch own expected=system loaded=system launched
    # shellcheck disable=SC2016 # The environment's shell expands it.
    library=$("$gpuenv" run "${place[@]}" sh -c 'readlink -e "$CONDA_PREFIX/cuda-compat/libcuda.so.1"') || return 0
    branch=$(sed -n '1s/^[^,]*, \([0-9]*\)\..*/\1/p' <<<"$cards")
    own=${library##*.so.}
    if [ "$branch" -lt "${own%%.*}" ] && grep -aq "\"driver\":\[[0-9,]*\b$branch\b" "$library"; then expected=compat; fi
    launched=$("$gpuenv" doctor "${place[@]}" --launch --json | json_texts library) || true
    if [[ $launched == */cuda-compat/* ]]; then loaded=compat; fi
    compare "Forward compatibility: the library under driver $branch" "$loaded" "$expected"
}

# check_amd_build DEVICE CODE
check_amd_build() {
    local name="$1: code for $2" verdict launched=none
    if ! "${HIPCC:-hipcc}" "--offload-arch=$2" "$work/sample.hip" -o "$work/venv/bin/sample" >"$work/hipcc.log" 2>&1; then
        row "$name" "" "hipcc failed: $(tail -n 1 "$work/hipcc.log")" FAILED
        return
    fi
    if [ "$(timeout 60 "$work/venv/bin/sample" 2>&1 | tail -n 1)" = ran ]; then launched=native; fi
    verdict=$("$gpuenv" doctor -p "$work/venv" --gpu "$1" --json | json_texts verdict) || true
    compare "$name" "$verdict" "$launched"
}

check_amd() {
    local device other=gfx90a
    device=$(rocminfo | sed -n 's/^ *Name: *\(gfx[0-9a-f]*\) *$/\1/p' | head -n 1) || true
    [ -n "$device" ] || die "rocminfo lists no GPU; run this on a machine that has one"
    cat >"$work/sample.hip" <<'END'
#include <cstdio>
#include <hip/hip_runtime.h>

__global__ void answer(int *result) { *result = 42; }

int main() {
    int *on_device, result = 0;
    if (hipMalloc(&on_device, sizeof result) != hipSuccess) return 1;
    answer<<<1, 1>>>(on_device);
    if (hipMemcpy(&result, on_device, sizeof result, hipMemcpyDeviceToHost) != hipSuccess) return 1;
    puts(result == 42 ? "\nran" : "\nwrong result");
}
END
    printf '%s on %s.\n\n| Check | gpuenv | The machine | Result |\n|---|---|---|---|\n' "$version" "$(uname -sm)"
    compare "Probe: the first device" "$("$gpuenv" gpu --json | json_texts processor | grep -m 1 -x "$device")" "$device"
    if [ "$device" = "$other" ]; then other=gfx908; fi
    check_amd_build "$device" "$device"
    check_amd_build "$device" "$other"
}

finish() {
    if [ ${#place[@]} -gt 0 ]; then
        check_environment
        printf '\n'
        sed 's/^./    &/' "$work/doctor.log"
    fi
    printf '\n%d passed, %d failed.\n' "$passed" "$failed"
    [ "$failed" = 0 ]
}

case ${1:-} in
-h | --help)
    usage
    exit
    ;;
esac
if [ $# -lt 1 ] || [ $# -gt 2 ]; then
    usage >&2
    exit 2
fi
gpuenv=$1
version=$("$gpuenv" --version) || die "could not run $gpuenv"
place=()
if [ $# = 2 ]; then
    if [[ $2 == */* ]]; then place=(-p "$2"); else place=(-n "$2"); fi
fi

# These would stand in for the probe, or change how the driver compiles.
unset GPUENV_GPU CONDA_OVERRIDE_CUDA CONDA_OVERRIDE_CUDA_ARCH CUDA_DISABLE_PTX_JIT CUDA_FORCE_PTX_JIT CUDA_FORCE_JIT
export CUDA_CACHE_DISABLE=1 NO_COLOR=1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
lay_out_wheel
passed=0 failed=0 builds=0

if ! command -v nvidia-smi >/dev/null && command -v rocminfo >/dev/null; then
    check_amd
    finish
    exit
fi

cards=$(nvidia-smi --query-gpu=name,driver_version,compute_cap --format=csv,noheader) ||
    die "nvidia-smi lists no GPU; run this on a machine that has one${cards:+ ($cards)}"
capabilities=$(sed -n 's/.*, \([0-9]*\.[0-9]\)$/\1/p' <<<"$cards")
[ -n "$capabilities" ] || die "nvidia-smi gives no compute capability ($cards)"
cuda=$(nvidia-smi | sed -n 's/.*CUDA[A-Z ]* Version *: *\([0-9][0-9.]*\).*/\1/p') || true
[ -n "$cuda" ] || die "nvidia-smi does not say which CUDA the driver supports"
find_nvcc

write_program

printf '%s on %s, with nvcc %s.\n\n' "$version" "$(uname -sm)" "$toolkit"
sort <<<"$cards" | uniq -c | sed 's/^ *\([0-9]*\) /- \1 x /'
printf '\n| Check | gpuenv | The machine | Result |\n|---|---|---|---|\n'
check_probe
mapfile -t distinct < <(sort -u <<<"$capabilities")
for capability in "${distinct[@]}"; do
    check_builds "${capability/./}"
done
if [ "$builds" = 0 ]; then
    row "Builds" "" "none was launched" FAILED
fi
if [ ${#place[@]} -gt 0 ]; then
    check_compat
fi
finish
