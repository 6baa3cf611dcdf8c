#!/bin/bash
# Runs `zcube doctor` on netdevs with odd names, in namespaces of its own, and pastes its fixes into a shell.
# Usage: names_test.sh ZCUBE
set -euo pipefail

zcube=$1
if [[ ${2-} != inside ]]; then
  isolate=(unshare --user --map-root-user --net --mount --uts)
  "${isolate[@]}" mount -t sysfs sysfs /sys || exit 77
  exec "${isolate[@]}" "$0" "$zcube" inside
fi
mount -t sysfs sysfs /sys
ip link set lo up
unset "${!ZCUBE_@}"
export ZCUBE_WIRE=tcp ZCUBE_PORTS=10.9.0.1 ZCUBE_GPU=none LC_ALL=C
python3 -c 'import socket; socket.sethostname("h\x1b[2J")'

fail() {
  echo "FAILED for ${name@Q}: $*" >&2
  exit 1
}

for name in a up "\$(id)" 'a;b' "it's" '*' $'e\e[31m' $'c\xc2\x9b1' $'x\xff\x27'; do
  ip link add name "$name" type veth peer name other
  ip address add 10.9.0.1/24 dev "$name"
  text=$("$zcube" doctor) && fail "no error for a port that is off"
  json=$("$zcube" doctor --json) && fail "no error for a port that is off"
  if grep -q '[^ -~]' <<<"$text$json"; then fail "a raw byte is printed"; fi
  [[ $text == 'this host h\x1b[2J:'* ]] || fail "the host's name is not shown"
  fix=$(jq -r '.findings[] | select(.code == "link_down") | .fix' <<<"$json")
  [[ $text == *"fix: $fix"* ]] || fail "the text has another fix than $fix"
  bash -c "$fix" || fail "$fix fails"
  (($(<"/sys/class/net/$name/flags") & 1)) || fail "$fix leaves the port off"
  ip link delete other
done
