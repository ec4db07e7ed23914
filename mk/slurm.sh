#!/bin/sh
# Runs examples/slurm/search.sh on a one-host Slurm, and compares its three shards with a whole search.
#
# The cluster lives in namespaces of its own: it sees no network but loopback, and ends with this script.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)

if [ "${1-}" != --inside ]; then
    [ "$(id -u)" -eq 0 ] || exec sudo "$0"
    if ! which slurmctld slurmd sbatch munged ip >/dev/null; then
        apt-get -qq update || true
        DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends \
            slurmctld slurmd slurm-client munge iproute2
    fi
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work"
    timeout --signal=KILL 240 unshare --net --uts --pid --mount-proc --kill-child "$0" --inside "$work" ||
        { tail -n 20 "$work"/*.log >&2 && exit 1; }
    exit
fi

cd "$2"
ip link set lo up
# glibc resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost

mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" --pid-file "$PWD/munge.pid" \
    --log-file "$PWD/munge.log" --seed-file "$PWD/munge.seed"

mkdir state spool
export SLURM_CONF="$PWD/slurm.conf"
cat >"$SLURM_CONF" <<END
ClusterName=unthread
SlurmctldHost=localhost(127.0.0.1)
AuthInfo=socket=$PWD/munge.socket
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
NodeName=localhost NodeAddr=127.0.0.1 CPUs=3
PartitionName=all Nodes=localhost Default=YES State=UP
END
slurmctld
slurmd

export UNTHREAD="$root/bin/unthread"
cc -g -pthread "$root/c-tests/driver/interleaving.c" -o interleaving
sbatch --wait --array=1-3 "$root/examples/slurm/search.sh" results explore --outcomes -- ./interleaving 2
"$UNTHREAD" report --json results/*.json >merged.json
"$UNTHREAD" explore --json --outcomes -- ./interleaving 2 >whole.json

python3 - <<'END'
import json

merged, whole = (json.load(open(name)) for name in ("merged.json", "whole.json"))
outcomes = [[(each["stdout"], each["status"]) for each in result["outcomes"]] for result in (merged, whole)]
assert merged["complete"] and merged["merged"]["shards"] == 3, merged["merged"]
assert outcomes[0] == outcomes[1] and len(outcomes[0]) == 90, outcomes
print(f"Three shards under Slurm gave the {len(outcomes[0])} outcomes of the whole search.")
END
