"""mpirr debug, forwards: attaching, positions, endings, --listen and editors."""

import os
import re
import shutil
import signal
import socket

import pytest

from harness import (INTEL, MPICH, MPIRR, OPEN_MPI, Job, Running, record, run, start_recording, wait_for_computing,
                     wait_until)
from harness.gdb import Editor, Gdb, debug, line_of

ENGINES = pytest.mark.parametrize("engine", ["rr", "calls"])
WITHOUT_COUNTERS = {"MPIRR_RR_COUNTERS": "0"}


def received_values(job, rank):
    values = [int(value) for value in re.findall(r"from \d+: (\d+)", job.output(rank))]
    assert len(values) >= 8
    return values


@pytest.fixture(scope="module")
def wildcards(tmp_path_factory):
    """Its program has a name that would be several commands, and broken XML, if it were not kept as text."""
    directory = tmp_path_factory.mktemp("debug")
    program = shutil.copy(MPICH.compile("wildcards.c"), directory / "a \"b\" <$c#>\nshell touch hacked")
    return record(MPICH, 2, [program], directory, env=WITHOUT_COUNTERS)


@pytest.mark.parametrize("mpi, engine", [(MPICH, "rr"), (INTEL, "rr"), (OPEN_MPI, "calls")])
def test_a_breakpoint_and_a_watchpoint_show_the_recorded_values(mpi, engine, tmp_path):
    job = record(mpi, 2, ["sh", "-c", '"$0"; true', mpi.compile("wildcards.c")], tmp_path, engine=engine)
    first, second, *_ = received_values(job, 1)
    commands = ["break received", "continue", "print value", "delete", "watch last_received", "continue", "continue"]
    result = job.mpirr("debug", "-r", 1, "--engine", engine, "--", "-nx", "-batch",
                       *(f"-ex={command}" for command in commands)).expect(0)
    assert f"$1 = {first}\n" in result.stdout, repr(result)
    assert "Hardware watchpoint 2: last_received" in result.stdout
    assert f"Old value = {first}\nNew value = {second}\n" in result.stdout, repr(result)


@ENGINES
def test_calls_are_places_and_output_is_shown_only_going_forwards(wildcards, engine):
    receives = [call["number"] for call in wildcards.json("log", "-r", 1) if call["function"] == "MPI_Recv"]
    values = received_values(wildcards, 1)
    with debug(wildcards, 1, "--engine", engine, "--at", f"call:{receives[3]}") as gdb:
        assert f"rank 1, in call {receives[3]}: MPI_Recv(source=any, tag=1" in gdb.greeting
        assert gdb.number("last_received") == values[2]
        assert f"(gdb rank 1 call {receives[3]}) " in gdb.stdout
        assert re.findall(r"(?m)^#\d+ +(?:\S+ in )?(\S+)", gdb("backtrace")) == ["MPI_Recv", "main"]
        assert re.search(rf"(?m)^=> +{receives[3]} +MPI_Recv.* at wildcards.c:\d+", gdb("mpirr calls"))

        gdb("watch last_received", f"mpirr goto {receives[1]}")
        assert f"Old value = {values[0]}\nNew value = {values[1]}\n" in gdb("continue")
        assert "has no call 999: its journal ends with call" in gdb("mpirr goto 999")
        assert "has no rank 7" in gdb("mpirr rank 7")
        assert gdb.number("last_received") == values[1]

        gdb("delete", f"mpirr goto {receives[2]}", "next")
        assert gdb.line() == line_of("wildcards.c", "received(status")
        assert "has pid" not in gdb.stdout
        ending = gdb("continue")
        assert f": {values[-1]}\n" in ending and "rank 1 ends here with exit 0, as recorded" in ending
        assert "exited normally" in gdb("continue")
        gdb("mpirr goto end")
        assert gdb.number("last_received") == values[-1]
        gdb.quit()
    assert not (wildcards.cwd / "hacked").exists()


def test_bad_requests_get_one_line_and_no_gdb(wildcards):
    wildcards.mpirr("debug", "--at", "call:999").expect_refusal("no call 999")
    wildcards.mpirr("debug", "--at", "middle").expect_refusal("middle is no place")
    wildcards.mpirr("debug", "--listen", "70000").expect_refusal("not a port")
    wildcards.mpirr("debug", env={"PATH": "/nowhere"}).expect_refusal("gdb", "install")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        wildcards.mpirr("debug", "--listen", taken.getsockname()[1]).expect_refusal("cannot listen on port")


def test_a_plain_gdb_attaches_to_the_loopback_port_and_goes_backwards(wildcards):
    values = received_values(wildcards, 0)
    with Running([MPIRR, "debug", wildcards.recording, "-r", 0, "--engine", "rr", "--listen", 0]) as server:
        server.wait_for("mpirr attach")
        port = int(re.search(r"waits on 127\.0\.0\.1:(\d+)", server.stderr)[1])
        with open("/proc/net/tcp") as table:
            assert re.findall(rf"(\w+):{port:04X} 00000000:0000 0A", table.read()) == ["0100007F"]
        socket.create_connection(("127.0.0.1", port)).close()  # Looking whether it listens does not end it.
        with Gdb(["gdb", "-q", "-ex", f"target remote 127.0.0.1:{port}"]) as gdb:
            gdb("break received", "continue", "continue", "continue")
            assert gdb.number("value") == values[2]
            # Each of these hangs or aborts an rr that has no counters.
            gdb("reverse-stepi", "reverse-finish", "reverse-next", "reverse-continue")
            assert gdb.number("value") == values[1]
            assert 'received: "E01"' in gdb("maint packet mzz")
            gdb.quit()
        server.finish().expect(0)
        server.expect_no_survivors()


def test_the_port_is_closed_to_other_users(wildcards):
    if os.geteuid() != 0:
        pytest.skip("only root can run a client as another user")
    with Running([MPIRR, "debug", wildcards.recording, "--listen", 0]) as server:
        server.wait_for("mpirr attach")
        port = re.search(r"waits on 127\.0\.0\.1:(\d+)", server.stderr)[1]
        client = ["bash", "-c", 'exec 3<>/dev/tcp/127.0.0.1/$0; printf "\\$qC#b4" >&3; head -c 4 <&3', port]
        assert run(client, user=65534, cwd="/").stdout == ""
        assert run(client).stdout == "+$QC"
        server.finish().expect(0)


@ENGINES
def test_an_editor_drives_it_through_the_machine_interface(wildcards, engine):
    values = received_values(wildcards, 1)
    store = line_of("wildcards.c", "last_received = value")
    with Editor([MPIRR, "debug", wildcards.recording, "-r", 1, "--engine", engine, "--"]) as mi:
        for command in ("-gdb-set mi-async on", "-enable-pretty-printing", "-gdb-set breakpoint pending on",
                        f"-file-exec-and-symbols {MPICH.compile('wildcards.c')}", "-exec-arguments",
                        f"-break-insert -f wildcards.c:{store}"):
            assert mi(command).startswith("done")
        assert "reverse" in mi("-list-target-features")
        assert 'reason="breakpoint-hit"' in mi.resume("-exec-run"), mi.stdout + mi.stderr
        assert 'state="stopped"' in mi("-thread-info")
        assert re.findall(r'func="(\w+)"', mi("-stack-list-frames 0 1000")) == ["received", "main"]
        assert f'name="value",value="{values[0]}"' in mi("-stack-list-arguments 1 0 0")
        assert f'line="{store + 1}"' in mi.resume("-exec-next")
        assert f'value="{values[0]}"' in mi("-var-create seen * last_received")
        assert f'line="{store}"' in mi.resume("-exec-next --reverse")
        assert 'name="seen",value="0"' in mi("-var-update 1 seen")

        assert mi("-break-delete 1") == "done" and "wpt=" in mi("-break-watch last_received")
        assert 'type="hw watchpoint"' in mi("-break-list")
        mi.resume("-exec-continue")
        mi.resume("-exec-continue")
        assert f'value={{old="{values[1]}",new="{values[0]}"}}' in mi.resume("-exec-continue --reverse")
        assert 'func="main"' in mi.resume("-exec-finish --reverse")
        mi("-break-delete 2")
        mi.resume("-exec-continue")
        assert "has pid" in mi.stdout and 'reason="exited-normally"' in mi.resume("-exec-continue")
        assert all(re.match(r"\d*[~@&*=^(]", line) for line in mi.stdout.splitlines()), mi.stdout
        mi("-gdb-exit")
        mi.finish().expect(0)
        mi.expect_no_survivors()


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    """Rank 0 waits in MPI_Recv, and rank 1 computes for ever, until the job is killed."""
    directory = tmp_path_factory.mktemp("hung")
    command = [MPICH.compile("endings.c"), "spin"]
    with start_recording(MPICH, 2, command, directory, env=WITHOUT_COUNTERS) as job:
        job.wait_for("waits as pid", 2)
        wait_for_computing(int(re.search(r"rank 1 waits as pid (\d+)", job.stderr)[1]))
        wait_until(lambda: b"MPI_Recv" in (directory / "rec/rank-0/journal").read_bytes(), "rank 0 to wait")
        job.process.send_signal(signal.SIGTERM)
        job.finish()
        job.expect_no_survivors()
    return Job(MPICH, directory)


@ENGINES
def test_the_end_of_a_hung_rank_is_inside_the_call_it_waited_in(hung, engine):
    with debug(hung, 0, "--engine", engine, "--at", "end") as gdb:
        assert re.search(r"in call \d+: MPI_Recv.*never returned", gdb.greeting)
        assert gdb.line() == line_of("endings.c", "MPI_Recv")
        gdb("reverse-next", "reverse-next")
        assert gdb.line() < line_of("endings.c", "MPI_Recv")
        gdb.quit()


def test_a_trace_that_was_cut_ends_with_the_reason_and_the_rank_still_there(hung):
    with debug(hung, 1, "--engine", "rr") as gdb:
        for _ in range(2):
            said = gdb("continue")
            assert "rank 1 was ended by SIG" in said and "Inferior" not in said and "terminated" not in said
        gdb("frame function main")
        assert gdb.number("rank") == 1
        gdb(f"break endings.c:{line_of('endings.c', 'MPI_Barrier')}", "reverse-continue")
        assert gdb.line() == line_of("endings.c", "MPI_Barrier")
        gdb.quit()


def test_ctrl_c_stops_a_rank_that_computes(hung):
    with debug(hung, 1, "--engine", "calls") as gdb:
        gdb.begin("continue")
        gdb.wait_for("rank 1 waits")
        gdb.process.send_signal(signal.SIGINT)
        assert "received signal SIGINT" in gdb.reply()
        gdb("mpirr goto 3")
        assert gdb.line() == line_of("endings.c", "MPI_Allreduce")
        gdb.quit()
