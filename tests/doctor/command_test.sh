#!/bin/bash
# Tests `zcube doctor` over 127.0.0.1. tests/lab has its tests on a fabric.
# Usage: command_test.sh ZCUBE FOLDER_OF_THE_CUDA_STAND_IN
set -euo pipefail

zcube=$1 cuda=$2
unset "${!ZCUBE_@}"
export ZCUBE_WIRE=tcp ZCUBE_PORTS=127.0.0.1 ZCUBE_LISTEN=127.0.0.1:0 ZCUBE_GPU=none
scratch=$(mktemp -d)
trap 'kill -KILL $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED at line ${BASH_LINENO[-2]}: $*" >&2
  tail -n 30 "$scratch"/* >&2
  exit 1
}

# expect CODE CONDITION ARGUMENT...
expect() {
  local code=0
  "$zcube" doctor --json "${@:3}" >"$scratch/out" 2>"$scratch/err" || code=$?
  ((code == $1)) || fail "exit code $code, not $1"
  # The size of /dev/shm is not ours to choose.
  jq -es "length == 1 and (.[0] | del(.findings[]? | select(.code == \"small_shm\")) | $2)" "$scratch/out" >/dev/null || fail "not true: $2"
}

# serve SUBCOMMAND FLAG...: sets `server` and `address`.
serve() {
  : >"$scratch/server.out"
  "$zcube" "$@" --listen 127.0.0.1:0 --json >"$scratch/server.out" 2>"$scratch/server.err" &
  server=$!
  until address=$(jq -er .address "$scratch/server.out") && [[ $address ]]; do
    kill -0 "$server" || fail "the server did not start"
    sleep 0.05
  done
}

for line in --bogus --once 127.0.0.1 "127.0.0.1:1 --listen 127.0.0.1:0" "--nics 4" "--config /nonexistent"; do
  read -ra arguments <<<"$line"
  expect 2 '.error | length > 0' "${arguments[@]}"
done

expect 0 '.ok and .findings == [] and .peer == null and .local.ports[0].netdev == "lo"'
expect 1 '(.ok | not) and .findings[0].code == "no_device" and .local.ports == []' --ports nonexistent
LD_LIBRARY_PATH=$cuda expect 0 '.local.gpu == "ffff:fb:00.0" and .local.gpu_registered' --gpu ffff:fb:00.0
LD_LIBRARY_PATH=$cuda expect 0 '.local.gpu == null and .findings[0].code == "gpu_unusable"' --gpu ffff:01:00.0

(ulimit -n 128 && expect 0 '[.findings[].code] == ["few_descriptors"]')
printf 'version = 1\nnics = 4\nnics_per_switch = 2\n[[nic]]\nindex = 3\nnode = "another-host"\npci = "0000:1a:00.0"\n' >"$scratch/fabric.toml"
(unset ZCUBE_PORTS && expect 1 '.local.nics == 4 and .local.index == null' --fabric "$scratch/fabric.toml")

HOME=$scratch/missing expect 0 '[.findings[].code] == ["secret_not_kept"]'
ZCUBE_SECRETFILE=/nonexistent expect 0 '[.findings[].code] == ["secret_ignored"]'
install -m 644 <(echo 'the key that both share') "$scratch/.zcube_secret"
HOME=$scratch expect 1 '[.findings[].code] == ["secret_refused"]'

install -m 644 "$scratch/.zcube_secret" "$scratch/secret"
serve doctor --secret-file "$scratch/secret" --traffic-class 32
expect 1 '.peer == null and .findings[0].code == "secret_mismatch"' "$address"
expect 1 '.peer == null and .findings[0].code == "secret_mismatch"' "$address" --secret 'a wrong one, but as long'
expect 1 '[.findings[].code] == ["no_authentication", "secret_mismatch"]' "$address" --authentication none
ZCUBE_SECRET='the key that both share' expect 0 \
  '.paths[0].carries_data and .paths[0].switches == null and [.findings[].code] == ["settings_differ"]' "$address"
"$zcube" doctor "$address" --secret 'the key that both share' --traffic-class 32 >"$scratch/out"
grep -qE '^No findings|small_shm' "$scratch/out" || fail "the text has findings"
kill -TERM "$server"
wait "$server" || fail "the server did not end cleanly"

serve doctor --once
expect 0 '.paths[0].state == "up"' "$address"
wait "$server" || fail "the server did not end with its client"

serve perf --authentication secret
expect 1 '.peer == null and .findings[0].code == "peer_unreachable"' "$address" --transfer-timeout-ms 1000
