"""Hosts made of namespaces, which reach nothing but each other."""

import os
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from .processes import Running, run, wait_until
from .requirements import need_program, unavailable

INTERFACE = "net0"


@dataclass
class Host:
    name: str
    address: str
    pid: int  # Of the process that holds its namespaces.

    @property
    def enter(self):
        """The words before a command that is to run there."""
        return ["nsenter", "--target", str(self.pid), "--net", "--uts", "--ipc", "--mount", "--wd=."]

    def run(self, *command):
        return run([*self.enter, *command]).expect(0)


@contextmanager
def two_hosts():
    ip = need_program("ip")
    unshare = [need_program("unshare"), "--net", "--uts", "--ipc", "--mount"]
    if os.geteuid() != 0 or run([*unshare, "true"]).status != 0:
        unavailable("making namespaces needs root")
    with ExitStack() as stack:
        hosts = []
        for number, name in enumerate(("alpha", "beta"), start=1):
            holder = stack.enter_context(Running([*unshare, "sh", "-c", f"hostname {name} && echo up && read -r end"]))
            holder.wait_for("up")
            hosts.append(Host(name, f"10.77.0.{number}", holder.process.pid))
        hosts[0].run(ip, "link", "add", INTERFACE, "type", "veth", "peer", "name", INTERFACE, "netns", hosts[1].pid)
        for host in hosts:
            host.run(ip, "address", "add", f"{host.address}/24", "dev", INTERFACE)
            for link in ("lo", INTERFACE):
                host.run(ip, "link", "set", link, "up")
            host.run("mount", "-t", "tmpfs", "shm", "/dev/shm")
        for host in hosts:
            wait_until(lambda: "state UP" in host.run(ip, "link", "show", INTERFACE).stdout, "the link")
        yield hosts


def launching_on(hosts, mpi, directory):
    """That MPI, which must be one with Hydra, placing ranks on the hosts in turn."""
    ssh = directory / "ssh"
    cases = "".join(f"{host.address}) enter='{' '.join(host.enter)}' ;;\n" for host in hosts)
    ssh.write_text(f'#!/bin/sh\nwhile [ "${{1#-}}" != "$1" ]; do shift; done\ncase $1 in\n{cases}esac\n'
                   'shift\nexec $enter sh -c "$*"\n')
    ssh.chmod(0o755)
    for host in hosts:
        host.run("mount", "-t", "sysfs", "sys", "/sys")  # The libraries look there for its interfaces.
    kind = "-bootstrap" if mpi.name == "intel" else "-launcher"
    start = (*hosts[0].enter, mpi.tool("mpiexec"), kind, "ssh", f"{kind}-exec", ssh, "-ppn", "1", "-hosts",
             ",".join(host.address for host in hosts), "-localhost", hosts[0].address)
    interfaces = {name: INTERFACE for name, value in mpi.env.items() if value == "lo"}
    return replace(mpi, start=start, variables={**mpi.variables, **interfaces})
