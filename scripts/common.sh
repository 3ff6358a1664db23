# shellcheck shell=bash
# Shared by the other scripts, which run from the project's root.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the distribution's packages that are missing.
need_packages() {
  local package missing=()
  for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} = 0 ] && return
  echo "Installing ${missing[*]}" >&2
  # One unreachable source of packages must not stop an install from the others.
  as_root apt-get update -qq || true
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}

downloads=$(realpath -m "${CARGO_TARGET_DIR:-target}/downloads")
# Makes cargo run tests and benchmarks in the root of Debian unstable.
# shellcheck disable=SC2034
in_unstable="target.'cfg(unix)'.runner = ['$PWD/scripts/in-unstable']"

# Unpacks packages of Debian unstable, without what they depend on, into one folder of downloads.
unpack_from_unstable() {
  local folder=$downloads/$1 archives package
  shift
  [ -e "$folder" ] && return
  archives=$(mktemp -d "$folder.XXXXXX")
  scripts/in-unstable env -C "$archives" apt-get download -qq -o APT::Sandbox::User=root "$@"
  for package in "$archives"/*.deb; do scripts/in-unstable dpkg -x "$package" "$archives/files"; done
  mv "$archives/files" "$folder"
  rm -r "$archives"
}

# CUDA 12.9 from conda-forge, and HIP's headers for it from Debian 13.
need_cuda() {
  local lists=$downloads/trixie
  mkdir -p "$downloads"
  if [ ! -e "$downloads/cuda/bin/nvcc" ]; then
    command -v micromamba >/dev/null || { echo "The CUDA tests need micromamba" >&2; return 1; }
    micromamba create -q -y -p "$downloads/cuda" -c conda-forge --no-deps \
      cuda-{nvcc-tools,nvcc-impl,nvvm-tools,nvvm-impl,crt-tools,crt-dev_linux-64,nvcc-dev_linux-64}=12.9.86 \
      cuda-{cudart-dev_linux-64,cudart-static_linux-64,profiler-api}=12.9.79 \
      cuda-cccl_linux-64=12.9.27 libcurand-dev=10.3.10.19 >/dev/null
  fi
  if [ ! -e "$downloads/cuda/bin/nvdisasm" ]; then
    micromamba install -q -y -p "$downloads/cuda" -c conda-forge --no-deps cuda-nvdisasm=12.9.88 >/dev/null
  fi
  [ -e "$downloads/hip-nvidia" ] && return
  mkdir -p "$lists/partial"
  scripts/in-unstable sed 's/ sid / trixie /' /etc/apt/sources.list >"$lists.list"
  apt_options=(-o "Dir::Etc::SourceList=$lists.list" -o "Dir::State::Lists=$lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
  scripts/in-unstable apt-get update -qq -o APT::Sandbox::User=root "${apt_options[@]}"
  unpack_from_unstable hip-nvidia "${apt_options[@]}" libamdhip64-dev/trixie
}
