"""A real Slurm of one node, in a network namespace of its own."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .hosts import two_hosts
from .processes import Running, run, wait_until
from .requirements import need_program

_CONFIGURATION = """
ClusterName=test
SlurmctldHost={host.name}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={state}/munge.socket
StateSaveLocation={state}
SlurmdSpoolDir={state}/spool
SlurmctldPidFile={state}/slurmctld.pid
SlurmdPidFile={state}/slurmd.pid
SlurmctldLogFile={state}/slurmctld.log
SlurmdLogFile={state}/slurmd.log
MailProg=/bin/true
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0
# Like a cgroup, this finds every process of a step, whatever its session.
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host.name} NodeAddr=127.0.0.1 CPUs=64
PartitionName=test Nodes=ALL Default=YES OverSubscribe=FORCE
"""


@dataclass
class Slurm:
    enter: list  # The words before one of its commands.

    def launching(self, mpi):
        """That MPI, started by srun."""
        return replace(mpi, name=f"{mpi.name}-slurm", start=(*self.enter, "srun", "--mpi=pmi2", "--kill-on-bad-exit"))

    def cancel_jobs(self):
        run([*self.enter, "scancel", "--partition=test"]).expect(0)


@contextmanager
def running_slurm():
    munged, controller, node = (need_program(name) for name in ("munged", "slurmctld", "slurmd"))
    with ExitStack() as stack:
        host = stack.enter_context(two_hosts())[0]
        state = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (state / "slurm.conf").write_text(_CONFIGURATION.format(host=host, state=state))
        (state / "key").write_bytes(os.urandom(128))
        (state / "key").chmod(0o600)
        enter = [*host.enter, "env", f"SLURM_CONF={state}/slurm.conf"]

        def start(*daemon):
            stack.enter_context(Running([*enter, "sh", "-c", 'exec "$@" > /dev/null 2>&1', "sh", *daemon]))

        start(munged, "--foreground", "--force", f"--socket={state}/munge.socket", f"--key-file={state}/key",
              f"--pid-file={state}/munge.pid", f"--seed-file={state}/munge.seed")
        wait_until((state / "munge.socket").exists, "munged")
        start(controller, "-D")
        wait_until(lambda: run([*enter, "scontrol", "ping"]).status == 0, "slurmctld")
        start(node, "-D")
        wait_until(lambda: run([*enter, "sinfo", "--noheader", "--format=%t"]).stdout == "idle\n", "slurmd")
        yield Slurm(enter)
