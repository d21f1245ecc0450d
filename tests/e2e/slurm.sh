#!/bin/bash
# Usage: unshare --net slurm.sh FOLDER
# Runs a Slurm cluster with the nodes n1 and n2 until standard input ends. The network namespace has
# only loopback, so its daemons can reach nothing else. FOLDER/ready appears once it takes jobs.
set -euo pipefail
folder=$1
host=$(hostname -s)
user=$(id -un)
export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin:/sbin

if [[ $(ip -o link | wc -l) -gt 1 && -n $(ip -o address) ]]; then
	echo "slurm.sh: run this in a network namespace of its own" >&2
	exit 1
fi
ip link set lo up
# With 127.0.0.1 alone, the resolver believes that there is no IPv4.
ip address add 127.0.0.2/8 dev lo

cd "$folder"
mkdir -p saved n1 n2
cat >"$SLURM_CONF" <<CONF
ClusterName=gputap
SlurmUser=$user
SlurmdUser=$user
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/saved
SlurmctldPidFile=$folder/controller.pid
SlurmdPidFile=$folder/%n.pid
SlurmdSpoolDir=$folder/%n
TmpFS=$folder/%n
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
KillWait=20
NodeName=n[1-2] NodeHostname=$host NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=2
PartitionName=all Nodes=n[1-2] Default=YES State=UP
CONF

daemons=()
start() {
	"${@:2}" >"$1.log" 2>&1 </dev/null &
	daemons=("$!" "${daemons[@]}")
}
await() {
	for _ in $(seq 300); do
		"$@" && return
		sleep 0.1
	done
	tail ./*.log >&2
	return 1
}
nodes_are_idle() {
	[[ $(timeout 5 sinfo --noheader --states=idle --format=%D) == 2 ]]
}
trap 'kill "${daemons[@]}"; wait' EXIT

mungekey --create --keyfile="$folder/munge.key"
# --force, since a test's folder is not open to all, as munged wants that of its socket.
start munge munged --foreground --force --socket="$folder/munge.socket" \
	--key-file="$folder/munge.key" --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed"
await test -S munge.socket
start controller slurmctld -D
start n1 slurmd -D -N n1
start n2 slurmd -D -N n2
await nodes_are_idle
touch ready
cat >/dev/null
