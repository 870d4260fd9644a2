# shellcheck shell=bash
# Shared by the scripts. Sourcing it changes to the repository's root. Then
#
#   need cargo cc redis jdk maven
#
# says which of those tools are missing, and installs them with the system's package manager.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

say() { printf '%s\n' "$*" >&2; }
fail() { say "error: $*"; exit 1; }
on_path() { command -v "$1" > /dev/null; }

# Where rustup and Homebrew put things that a new shell may not have on its PATH.
if ! on_path cargo; then PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin; fi
if on_path brew; then PATH=$(brew --prefix)/opt/openjdk/bin:$PATH; fi

have() {
  case $1 in
    redis)
      # Some systems ship Valkey in place of Redis.
      if [ -z "${REDIS_SERVER:-}" ] && ! on_path redis-server && on_path valkey-server; then
        export REDIS_SERVER=valkey-server
      fi
      on_path "${REDIS_SERVER:-redis-server}"
      ;;
    jdk) [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 25)) ;;
    maven) [[ $(mvn -version 2>&1) =~ Maven\ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 310)) ;;
    nutcracker) PATH=$PATH:/usr/sbin on_path nutcracker ;;
    rustfmt) cargo fmt --version &> /dev/null ;;
    clippy) cargo clippy --version &> /dev/null ;;
    *) on_path "$1" ;;
  esac
}

describe() {
  case $1 in
    redis) echo redis-server ;;
    jdk) echo 'a JDK (25 or later)' ;;
    maven) echo 'Maven (3.10 or later)' ;;
    nutcracker) echo 'twemproxy (nutcracker)' ;;
    cc) echo 'a C compiler' ;;
    *) echo "$1" ;;
  esac
}

# The package that provides tool $2 under package manager $1.
package() {
  case $1:$2 in
    apt-get:redis) echo redis-server ;;
    pacman:redis) echo valkey ;;
    apt-get:jdk) echo openjdk-25-jdk-headless ;;
    dnf:jdk) echo java-latest-openjdk-devel ;;
    pacman:jdk) echo jdk-openjdk ;;
    apk:jdk) echo openjdk25-jdk ;;
    zypper:jdk) echo java-25-openjdk-devel ;;
    brew:jdk) echo openjdk ;;
    apt-get:cc) echo build-essential ;;
    apk:cc) echo build-base ;;
    *:cc) echo gcc ;;
    apt-get:luacheck) echo lua-check ;;
    zypper:luacheck) echo lua54-luacheck ;;
    dnf:shellcheck | zypper:shellcheck) echo ShellCheck ;;
    *) echo "$2" ;;
  esac
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif on_path sudo; then
    sudo "$@"
  else
    fail "there is no sudo; run this as root, then try again: $*"
  fi
}

install_packages() {
  local manager=$1 service
  shift
  case $manager in
    apt-get)
      # One unreachable source fails the update, though the others may have all that is needed.
      as_root apt-get update -qq || say 'Going on with the package lists at hand.'
      as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" || return
      # Debian starts a service for what it installs. The scripts start private servers instead.
      for service in redis-server nutcracker; do
        if [[ " $* " == *" $service "* && -d /run/systemd/system ]]; then
          as_root systemctl disable --now "$service"
        fi
      done
      ;;
    dnf) as_root dnf install -y "$@" ;;
    pacman) as_root pacman -S --needed --noconfirm "$@" ;;
    apk) as_root apk add --no-cache "$@" ;;
    zypper) as_root zypper --non-interactive install "$@" ;;
    brew) brew install "$@" ;;
  esac
}

package_manager() {
  local manager
  for manager in apt-get dnf pacman apk zypper brew; do
    if on_path "$manager"; then
      echo "$manager"
      return
    fi
  done
  return 1
}

need() {
  local tool manager missing=() packages=()
  for tool in "$@"; do
    if have "$tool"; then continue; fi
    say "Missing: $(describe "$tool")"
    case $tool in
      cargo) fail 'install Rust with rustup, then try again' ;;
      rustfmt | clippy) rustup component add "$tool" || fail "install $tool, then try again" ;;
      redis)
        [ -z "${REDIS_SERVER:-}" ] || fail "REDIS_SERVER is $REDIS_SERVER, which is not a program"
        missing+=("$tool")
        ;;
      *) missing+=("$tool") ;;
    esac
  done
  if ((${#missing[@]} == 0)); then return; fi

  manager=$(package_manager) || fail 'no known package manager; install what is missing, then try again'
  for tool in "${missing[@]}"; do packages+=("$(package "$manager" "$tool")"); done
  say "Installing with $manager: ${packages[*]}"
  install_packages "$manager" "${packages[@]}" >&2 || fail "$manager could not install ${packages[*]}"
  hash -r
  for tool in "${missing[@]}"; do
    have "$tool" || fail "$(describe "$tool") is still not on PATH; install it, then try again"
  done
}
