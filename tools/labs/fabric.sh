# shellcheck shell=bash
# The lab's names, addresses and wiring. Starting a process is slow in the guest, so commands are queued, and each
# program then runs once for each namespace.

nics=$ZCUBE_LAB_NICS
per_switch=$ZCUBE_LAB_PER_SWITCH
groups=$((nics / per_switch))
single=${ZCUBE_LAB_SINGLE:-0}
management=${ZCUBE_LAB_MANAGEMENT:-0}
families=(4)
if ((ZCUBE_LAB_IPV6)); then families+=(6); fi
everyone=([4]=10.0.0.0/8 [6]=fd00::/16)
prefix_length=([4]=24 [6]=64)
mtu=4200 # room for RoCE's largest packet

# A switch consults these routing tables before its main one, and a fault is a blackhole route in one of them. That is
# silent, needs no firewall, and leaves the real routes alone. Each port has two more tables: see select_port.
dead_switch_table=1000
rails_table=1001
trunk_tables=1100 # plus the far switch

batches=()
declare -A batch_text

# queue PROGRAM NAMESPACE LINE...: an empty NAMESPACE is the current one.
queue() {
  local key="$1${2:+ -n $2}" line
  [[ -v batch_text[$key] ]] || batches+=("$key")
  for line in "${@:3}"; do batch_text[$key]+=$line$'\n'; done
}

flush() {
  local key
  for key in "${batches[@]}"; do
    $key -b - <<<"${batch_text[$key]}"
  done
  batches=() batch_text=()
}

# rule FAMILY NAMESPACE TEXT: unlike a route, a rule does not take its family from its address.
rule() {
  if (($1 == 4)); then queue ip "$2" "rule $3"; else queue "ip -6" "$2" "rule $3"; fi
}

# select_port NIC m|s: sets the variables that describe one port.
select_port() {
  local nic=$1 id
  dev=n$1$2 host=
  if [[ $ZCUBE_LAB == tcp ]]; then host=host$nic; fi
  if [[ $2 == m ]]; then
    switch=$((nic % groups * 2 + 1)) id=$((2 * nic))
  else
    switch=$((2 * (nic / per_switch) + 2)) id=$((2 * nic + 1))
  fi
  address=([4]=10.$switch.$nic.2 [6]=fd00:$switch:$nic::2)
  gateway=([4]=10.$switch.$nic.1 [6]=fd00:$switch:$nic::1)
  printf -v mac 02:00:00:%02x:%02x:02 "$switch" "$nic"
  gateway_mac=${mac%2}1
  metric=$((100 + id)) from_table=$((2000 + id)) to_table=$((3000 + id))
}

# select_switch SWITCH: sets its prefixes, its ports (as "NIC RAIL") and the switches that it is cabled to.
select_switch() {
  local i
  prefix=([4]=10.$1.0.0/16 [6]=fd00:$1::/32) ports=() neighbours=()
  for ((i = 0; i < per_switch; i++)); do
    if (($1 % 2)); then ports+=("$(($1 / 2 + i * groups)) m"); else ports+=("$((($1 / 2 - 1) * per_switch + i)) s"); fi
  done
  for ((i = 1 + $1 % 2; i <= 2 * groups; i += 2)); do neighbours+=("$i"); done
}

# Taking a link down deletes its routes and neighbours, so these two serve both to wire and to repair.
# Neighbours are static, so that no first packet waits for ARP.
raise_host_side() {
  local f
  queue ip "$host" "link set dev $dev up"
  for f in "${families[@]}"; do
    queue ip "$host" "address replace ${address[f]}/${prefix_length[f]} dev $dev"
    if ((single)); then continue; fi
    queue ip "$host" "neighbour replace ${gateway[f]} lladdr $gateway_mac dev $dev" \
      "route replace ${everyone[f]} via ${gateway[f]} dev $dev metric $metric" \
      "route replace ${everyone[f]} via ${gateway[f]} dev $dev table $from_table onlink"
  done
}

raise_switch_side() {
  local f
  queue ip "sw$switch" "link set dev $dev up"
  for f in "${families[@]}"; do
    queue ip "sw$switch" "address replace ${gateway[f]}/${prefix_length[f]} dev $dev" \
      "neighbour replace ${address[f]} lladdr $mac dev $dev"
  done
}

# cable NAME MAC NAMESPACE NAME MAC NAMESPACE
# The kernel delays carrier events by up to a second when both ends have the same index, so each gets its own.
next_index=100
cable() {
  queue ip "" "link add name $1 address $2 index $next_index mtu $mtu ${3:+netns $3} type veth \
    peer name $4 address $5 index $((next_index + 1)) mtu $mtu ${6:+netns $6}"
  next_index=$((next_index + 2))
}

# select_trunk SWITCH FAR_SWITCH: sets the addresses of the first one's end.
select_trunk() {
  local odd=$(($1 % 2 ? $1 : $2)) even=$(($1 % 2 ? $2 : $1)) end=$((2 - $1 % 2))
  trunk_address=([4]=10.$((100 + odd)).$even.$end [6]=fd01:$odd:$even::$end)
  printf -v trunk_mac 02:00:01:%02x:%02x:00 "$1" "$2"
}

# tune NAMESPACE SETTING...
tune() {
  local settings=(net.ipv4.conf.{all,default}.rp_filter=0 "${@:2}")
  settings+=(net.ipv6.conf.{all,default}.{accept_dad=0,router_solicitations=0})
  # -e: a kernel may have no IPv6.
  ${1:+nsenter --net=/run/netns/$1} sysctl -eqw "${settings[@]}"
}

make_namespaces() {
  local i host_settings=(net.ipv{4,6}.conf.{all,default}.ignore_routes_with_linkdown=1)
  for ((i = 1; i <= 2 * groups; i++)); do queue ip "" "netns add sw$i"; done
  if [[ $ZCUBE_LAB == tcp ]]; then
    for ((i = 0; i < nics; i++)); do queue ip "" "netns add host$i"; done
  fi
  flush
  for ((i = 1; i <= 2 * groups; i++)); do
    tune "sw$i" net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv{4,6}.fib_multipath_hash_policy=1
  done
  if [[ $ZCUBE_LAB == tcp ]]; then
    for ((i = 0; i < nics; i++)); do tune "host$i" "${host_settings[@]}"; done
  else
    # SoftRoCE works only in the first namespace, so every packet comes from one of its own addresses.
    tune "" net.ipv4.conf.{all,default}.accept_local=1
  fi
}

lay_cables() {
  local s far port near_mac
  for ((s = 1; s <= 2 * groups; s++)); do
    select_switch "$s"
    for port in "${ports[@]}"; do
      select_port "${port% *}" "${port#* }"
      cable "$dev" "$mac" "$host" "$dev" "$gateway_mac" "sw$s"
    done
    if ((s % 2 == 0)); then continue; fi
    for far in "${neighbours[@]}"; do
      select_trunk "$s" "$far"
      near_mac=$trunk_mac
      select_trunk "$far" "$s"
      cable "to$far" "$near_mac" "sw$s" "to$s" "$trunk_mac" "sw$far"
    done
  done
  flush
}

configure_switch() {
  local s=$1 far port f hops=([4]="" [6]="")
  select_switch "$s"
  for f in "${families[@]}"; do
    rule "$f" "sw$s" "add pref 10 lookup $dead_switch_table"
    # Without this, packets for a dead port would circle on the route for detours.
    queue ip "sw$s" "route add blackhole ${prefix[f]}"
  done
  for port in "${ports[@]}"; do
    select_port "${port% *}" "${port#* }"
    raise_switch_side
    for f in "${families[@]}"; do
      rule "$f" "sw$s" "add pref 20 iif $dev lookup $from_table"
      rule "$f" "sw$s" "add pref 20 iif $dev lookup $rails_table"
      rule "$f" "sw$s" "add pref 20 to ${address[f]} lookup $to_table"
    done
  done
  for far in "${neighbours[@]}"; do
    queue ip "sw$s" "link set dev to$far up"
    select_switch "$far"
    for f in "${families[@]}"; do
      select_trunk "$s" "$far"
      queue ip "sw$s" "address add ${trunk_address[f]}/${prefix_length[f]} dev to$far"
      select_trunk "$far" "$s"
      queue ip "sw$s" "neighbour add ${trunk_address[f]} lladdr $trunk_mac dev to$far" \
        "route add ${prefix[f]} via ${trunk_address[f]} dev to$far"
      rule "$f" "sw$s" "add pref 20 iif to$far lookup $((trunk_tables + far))"
      hops[f]+=" nexthop via ${trunk_address[f]} dev to$far"
    done
  done
  # A switch of the same group is reached through any switch of the other.
  for f in "${families[@]}"; do queue ip "sw$s" "route add ${everyone[f]}${hops[f]}"; done
}

configure_port() {
  local f
  select_port "$1" "$2"
  queue ip "$host" "link set dev lo up"
  raise_host_side
  for f in "${families[@]}"; do rule "$f" "$host" "add pref 20 from ${address[f]} lookup $from_table"; done
  if [[ $ZCUBE_LAB == verbs ]] && ((ZCUBE_LAB_IPV6)); then
    rule 6 "" "add pref 10 iif $dev lookup local"
    rule 6 "" "add pref 10 from ${address[6]} to ${address[6]} lookup local"
  fi
}

# management_address NIC: sets `address`. The lab's own namespace is .254, where a router or a client can run.
management_address() { address=([4]=192.168.0.$(($1 + 1))); }

# A bridge, apart from the fabric.
wire_management() {
  local i
  queue ip "" "link add name mgmt up type bridge" "address add 192.168.0.254/24 dev mgmt"
  for ((i = 0; i < nics; i++)); do
    management_address "$i"
    queue ip "" "link add name mgmt$i master mgmt up type veth peer name mgmt netns host$i"
    queue ip "host$i" "address add ${address[4]}/24 dev mgmt" "link set dev mgmt up"
  done
  flush
}

add_rdma_device() {
  queue rdma "" "link add rxe_$dev type rxe netdev $dev"
}

# Makes the selected port, and leaves its host's side down.
add_bond() {
  local member kind="mtu $mtu type bond mode balance-xor xmit_hash_policy layer3+4"
  queue ip "" "link add name $dev address $mac $kind"
  queue ip "sw$switch" "link add name $dev address $gateway_mac $kind"
  for member in 1 2; do
    queue ip "" "link add name $dev$member type veth peer name $dev$member netns sw$switch" \
      "link set dev $dev$member master $dev"
    queue ip "sw$switch" "link set dev $dev$member master $dev"
  done
  raise_switch_side
  rule 4 "" "add pref 20 from ${address[4]} lookup $from_table"
  add_rdma_device
}

wire_single() {
  select_port 0 m
  tune ""
  cable "$dev" "$mac" "" stub "$gateway_mac" ""
  queue ip "" "link set dev lo up" "link set dev stub up"
  raise_host_side
  add_rdma_device
  flush
}

wire_fabric() {
  local i rail
  make_namespaces
  lay_cables
  for ((i = 1; i <= 2 * groups; i++)); do configure_switch "$i"; done
  queue ip "" "link set dev lo up"
  for ((i = 0; i < nics; i++)); do
    for rail in m s; do
      configure_port "$i" "$rail"
      if [[ $ZCUBE_LAB == verbs ]]; then add_rdma_device; fi
    done
  done
  if [[ $ZCUBE_LAB == verbs ]] && ((ZCUBE_LAB_IPV6)); then
    # IPv6 would deliver to a local address directly, even when told which port to leave by.
    rule 6 "" "add pref 30 lookup local"
    rule 6 "" "delete pref 0"
  fi
  flush
  if ((management)); then wire_management; fi
}
