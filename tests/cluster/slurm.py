"""A real SLURM with two nodes, inside a network namespace that has only loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.cluster.launching import background, wait_for
from tests.support import command

NODES = {"n1": ("127.0.0.1", 17001), "n2": ("127.0.0.2", 17002)}


class Slurm:
    def __init__(self, folder, namespace_pid):
        self.folder = folder
        self.inside = ["nsenter", f"--net=/proc/{namespace_pid}/ns/net"]
        self.env = {"SLURM_CONF": folder / "slurm.conf"}

    def run(self, *words, cwd=None, check=True, **env):
        return command(*self.inside, *words, cwd=cwd, check=check, **self.env, **env).stdout.strip()

    def background(self, *words):
        return background([*self.inside, *words], self.folder / "daemons.log", **self.env)

    def preempt(self):
        self.run("sbatch", "-N2", "--partition=urgent", "--output=/dev/null", "--wrap=true")

    def submit(self, *words, cwd, **env):
        return self.run("sbatch", "--parsable", "--output=job.log", *words, cwd=cwd, **env)

    def job(self, job):
        words = self.run("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def wait_until(self, job, states, log):
        def reached():
            state = self.job(job)["JobState"]
            assert state in states or state not in ("FAILED", "TIMEOUT", "COMPLETED"), (
                log.read_text()
            )
            return state in states

        wait_for(reached, 300, pause=0.5, why=lambda: f"{self.job(job)}\n{log.read_text()}")


@contextmanager
def two_node_slurm(folder: Path):
    settings = {
        "ClusterName": "tests",
        "SlurmctldHost": "localhost(127.0.0.1)",
        "SlurmctldPort": 16817,
        "SlurmUser": "root",
        "AuthType": "auth/munge",
        # A requeued job waits until its old credentials have expired.
        "AuthInfo": f"socket={folder}/munge.sock,cred_expire=10",
        "CommunicationParameters": "NoCtldInAddrAny",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "%n",
        "SlurmctldPidFile": folder / "controller.pid",
        "SlurmdPidFile": folder / "%n.pid",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "MpiDefault": "none",
        "SelectType": "select/cons_tres",
        "SchedulerParameters": "sched_interval=1,batch_sched_delay=0",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "PreemptType": "preempt/partition_prio",
        "PreemptMode": "REQUEUE",
        "GresTypes": "gpu",
    }
    lines = [f"{key}={value}" for key, value in settings.items()]
    for node, (address, port) in NODES.items():
        where = f"NodeHostname=localhost NodeAddr={address} Port={port}"
        lines.append(f"NodeName={node} {where} CPUs=1 Gres=gpu:1")
    # A GPU for the scheduler to count, which no process is told of.
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null Flags=no_gpu_env\n")
    lines.append("PartitionName=shared Nodes=n1,n2 Default=YES State=UP PriorityTier=1")
    lines.append("PartitionName=patient Nodes=n1,n2 State=UP PriorityTier=1 GraceTime=200")
    lines.append("PartitionName=urgent Nodes=n1,n2 State=UP PriorityTier=2")
    (folder / "slurm.conf").write_text("\n".join(lines) + "\n")
    for name in ("state", *NODES):
        (folder / name).mkdir()
    command("mungekey", "--create", f"--keyfile={folder}/munge.key")

    log = folder / "daemons.log"
    # Without a second address, name lookups that ask for a configured family find none.
    script = 'ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo ready && exec "$@"'
    hold = ["unshare", "--net", "sh", "-c", script, "sh", sys.executable, "-c", "input()"]
    with ExitStack() as stack:
        holder = subprocess.Popen(
            hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        stack.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n", "could not make a network namespace"
        slurm = Slurm(folder, holder.pid)

        def start(*words):
            stack.enter_context(slurm.background(*words))

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.sock", *files)
        wait_for((folder / "munge.sock").exists, 30, why=log.read_text)
        start("slurmctld", "-D")
        for node in NODES:
            start("slurmd", "-D", "-N", node)

        def idle():
            return slurm.run("sinfo", "-h", "-p", "shared", "-o", "%D %t", check=False) == "2 idle"

        wait_for(idle, 60, pause=0.5, why=log.read_text)
        try:
            yield slurm
        finally:
            slurm.run("scancel", "--user=root")
            wait_for(lambda: not slurm.run("squeue", "-h"), 90, pause=0.5)
