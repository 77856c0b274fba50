"""`mpirr timeline` and `mpirr log`, against what the ranks themselves say of each message."""

import json

import pytest

from harness import DEBIAN, record


@pytest.fixture(scope="module", params=DEBIAN)
def job(request, tmp_path_factory):
    mpi = request.param
    return record(mpi, 4, [mpi.compile("why/messages.c")], tmp_path_factory.mktemp("job"), engine="calls")


def printed_messages(job, rank):
    """Each is the line of its receive, its sender, and the line of its send."""
    return [tuple(map(int, line.split())) for line in job.output(rank).splitlines()]


def test_arrows_join_each_receive_to_its_send(job):
    job.mpirr("timeline", "-o", "timeline.json").expect(0)
    # Times are read as whole nanoseconds.
    text = (job.cwd / "timeline.json").read_text()
    events = json.loads(text, parse_float=lambda time: int(time.replace(".", "")))["traceEvents"]

    def line_under(end):
        [call] = [event for event in events if event["ph"] == "X" and event["tid"] == end["tid"]
                  and "repeats" not in event["args"] and event["ts"] <= end["ts"] < event["ts"] + event["dur"]]
        return int(call["args"]["source"].removeprefix("messages.c:"))

    starts = {event["id"]: event for event in events if event["ph"] == "s"}
    for rank in range(4):
        arrows = [(starts[event["id"]], event) for event in events
                  if (event["ph"], event["pid"], event.get("cat")) == ("f", rank + 1, "message")]
        assert len(arrows) >= 6
        assert [(line_under(end), start["pid"] - 1, line_under(start)) for start, end in arrows] == \
            printed_messages(job, rank)

    ties = {}
    for event in events:
        if event.get("cat") == "collective":
            ties.setdefault(event["id"], []).append(event)
    assert any(len(tie) == 4 for tie in ties.values())
    for tie in ties.values():
        assert "".join(event["ph"] for event in tie) == "s" + "t" * (len(tie) - 2) + "f"
        assert len({event["pid"] for event in tie}) == len(tie) and len({line_under(event) for event in tie}) == 1


def test_timeline_needs_a_file_that_it_can_write(job):
    job.mpirr("timeline").expect_refusal("-o")
    job.mpirr("timeline", "-o", "missing/timeline.json").expect_refusal("missing/timeline.json", "No such file")


def test_log_lists_what_each_wildcard_matched(job):
    calls = job.json("log", "-r", 0)
    assert (calls[0]["function"], calls[-1]["function"]) == ("MPI_Init", "MPI_Finalize")
    receives = [call for call in calls if call["function"] == "MPI_Recv"]
    assert [(call["location"]["line"], call["matched"]["peer"]) for call in receives] == \
        [message[:2] for message in printed_messages(job, 0)[:9]]

    first = receives[0]
    [line] = [line for line in job.mpirr("log", "-r", 0).expect(0).stdout.splitlines()
              if line.split()[0] == str(first["number"])]
    assert f"messages.c:{first['location']['line']} " in line
    assert f"MPI_Recv(source=any, tag=any, bytes=8, comm=world) -> source={first['matched']['peer']}," in line
