"""Reading a list of hosts, and dealing agents over it."""

import pytest

from byzmesh import BadInput
from launcher.deploy.hosts import Host, deal_hosts, read_hosts


def test_agents_are_dealt_over_hosts_in_turn(tmp_path):
    (tmp_path / "hosts").write_bytes("\ufeffAlpha  # first\r\n\r\n[fd00::2]:7000\r\nalpha".encode())
    endpoints = deal_hosts(read_hosts(tmp_path / "hosts"), range(4))
    assert [(each.address, each.bind, each.slot) for each in endpoints.values()] == [
        ("tcp://alpha:5600", "tcp://0.0.0.0:5600", 0),
        ("tcp://[fd00::2]:7000", "tcp://[::]:7000", 0),
        ("tcp://alpha:5601", "tcp://0.0.0.0:5601", 1),
        ("tcp://alpha:5602", "tcp://0.0.0.0:5602", 2),
    ]


@pytest.mark.parametrize("line", ["a b", "a:99999", "10.0.0.256", "tcp://a:1", "a,b"])
def test_a_bad_host_names_its_line(tmp_path, line):
    (tmp_path / "hosts").write_text(f"good\n{line}\n")
    with pytest.raises(BadInput, match="line 2"):
        read_hosts(tmp_path / "hosts")


@pytest.mark.parametrize(("names", "listen"), [(["localhost", "far"], "127.0.0.1"), (["near", "far"], "10.77.0.1")])
def test_addresses_that_cannot_work_on_every_host(names, listen):
    with pytest.raises(BadInput, match=r"cannot reach|Only one"):
        deal_hosts(list(map(Host, names)), range(2), listen)
