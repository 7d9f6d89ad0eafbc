"""Running a script as several processes."""

import contextlib

import psutil
import pytest

from firstbad.probe.ranks import own_variables
from firstbad.probe.signature import signature_of
from scenes import BROKEN, publish

MEET = """
import acme, heavy, os, socket, time
rank, address = int(os.environ["RANK"]), (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
if rank == 0:
    server = socket.create_server(address)
    peers = [server.accept()[0] for _ in range(int(os.environ["WORLD_SIZE"]) - 1)]
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.01)
"""


@pytest.fixture
def ranks(index, probe):
    publish(index, {"1.0": BROKEN})
    publish(index, {"1": "import time\ntime.sleep(0.3)"}, "heavy")
    return lambda source, **options: probe(MEET + source, pins={"heavy": "1"}, ranks=3, **options)


@pytest.mark.parametrize("preload", [(), ("heavy",)])
def test_ranks_meet_and_their_output_keeps_its_order(ranks, preload):
    run = ranks("time.sleep(0.1 * (2 - rank))\nprint(os.environ['LOCAL_RANK'])", preload=preload)
    assert (run.passed, run.forked) == (True, bool(preload))
    assert run.output == "".join(f"[rank {rank}]\n{rank}\n" for rank in range(3))


def test_the_failure_is_the_first_ranks_own_and_leaves_nobody_waiting(ranks, tmp_path):
    source = f"""
if rank == 2:
    open({str(tmp_path / "pid")!r}, "w").write(str(os.getpid()))
    peer.send(b"x")
    time.sleep(600)
if rank == 1:
    peer.send(b"x"), peer.recv(1)
    acme.total([])
[each.recv(1) for each in peers], [each.send(b"x") for each in peers]
import select
select.select(peers, [], [])
raise ConnectionError("closed by peer")
"""
    run = ranks(source)
    assert signature_of(run, MEET + source).text == "ValueError: cannot add these up"
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_ranks_that_hang_time_out(ranks):
    assert ranks("time.sleep(600)", timeout=1).timed_out


def test_probes_side_by_side_share_no_port():
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(own_variables(2))[0]["MASTER_PORT"] for _ in range(400)]
    assert len(set(ports)) == len(ports)
