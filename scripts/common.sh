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
