#!/bin/sh
# Installs this folder's gateway as a service: run `sudo sh install.sh` on the Pi.
# Run it again to upgrade. The readings and all that was learned stay.
set -eu
cd "$(dirname "$0")"
[ "$(id -u)" = 0 ] || { echo "Run it as root: sudo sh $0" >&2; exit 1; }
umask 022
# enrol wrote these: the extras that the source needs, and the files that are followed, one on each line.
. ./install.conf
agent=/opt/modeswarm/bin/modeswarm-edge
config=/etc/modeswarm/edge.toml
units=/etc/systemd/system

apt_install() {
  said=$(apt-get install -y -qq --no-install-recommends "$@" 2>&1) || { echo "$said" >&2; exit 1; }
}

echo "Installing the system's packages"
export DEBIAN_FRONTEND=noninteractive
packages="ca-certificates python3-venv"
if [ "$(getconf LONG_BIT)" = 32 ]; then
  # piwheels' NumPy needs OpenBLAS. Debian's own NumPy serves where it is new enough.
  packages="$packages libopenblas0-pthread python3-numpy"
  shared=--system-site-packages
fi
apt-get update -qq || echo "The package lists could not be renewed; going on with the old ones."
# shellcheck disable=SC2086
apt_install $packages

echo "Installing modeswarm"
[ -x /opt/modeswarm/bin/pip ] || python3 -m venv ${shared:-} /opt/modeswarm
[ ! -x /opt/modeswarm/bin/modeswarm ] || has_host=yes
wheel=$(ls -t modeswarm-*.whl | head -n 1)
pip="/opt/modeswarm/bin/pip install --quiet --disable-pip-version-check --no-cache-dir --prefer-binary"
if [ -n "${has_host:-}" ]; then
  echo "The host is installed on this machine, so its own program is used."
else
  if ! $pip --only-binary :all: "./$wheel$EXTRAS" 2>/dev/null; then
    echo "A library has no ready build for this system, so it is compiled. That takes some minutes."
    apt_install gcc libc6-dev python3-dev
    $pip "./$wheel$EXTRAS"
  fi
  $pip --no-deps --force-reinstall "./$wheel"
fi

install -D -m 644 -t /etc/modeswarm ca.crt
install -m 600 secret /etc/modeswarm/
if [ -e $config ] && cmp -s edge.toml $config.enrolled; then
  echo "$config stays as it is."
else
  if [ -e $config ] && ! cmp -s edge.toml $config; then
    cp --backup=numbered $config $config.old
    echo "$config is replaced. The earlier one is kept as $config.old."
  fi
  install -m 644 edge.toml $config
  install -m 644 edge.toml $config.enrolled
fi
install -D -m 644 -t $units modeswarm-edge.service
mkdir -p $units/modeswarm-edge.service.d
printf '%s\n' "$FOLLOWED" | while read -r file; do
  [ -z "$file" ] || sh follow.sh "$file"
done >$units/modeswarm-edge.service.d/follow.conf

set -a
. /etc/modeswarm/secret
set +a
systemctl daemon-reload
systemctl stop modeswarm-edge # so that doctor can open the port
is_well=yes
$agent doctor --config $config || is_well=
systemctl enable --quiet modeswarm-edge
systemctl restart modeswarm-edge || is_well=
# A service that cannot read its source shows on the broker for a moment, before it ends.
if $agent doctor --config $config --arrival --seconds 90 && systemctl is-active --quiet modeswarm-edge; then
  echo "The device has arrived, and shows on the dashboard."
  [ -n "$is_well" ] || echo "See also the lines above that begin with FAIL."
else
  echo "The service's log, from journalctl -u modeswarm-edge, ends with:" >&2
  journalctl -u modeswarm-edge -n 6 -o cat --no-pager >&2 || true
  [ -z "$FOLLOWED" ] || echo "A followed file must be readable by all, or by a group other than root." >&2
  echo "The device has not arrived. Mend what is named above; the service keeps trying." >&2
  exit 1
fi
