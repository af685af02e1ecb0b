import pytest

from counterfoil.federated.flare.network import is_loopback, refuse_all_but_loopback, replace

# The hook is called by hand here, with no socket. test_end_to_end.py watches the real processes.
ELSEWHERE = "192.0.2.1"


@pytest.mark.parametrize("event", ["socket.bind", "socket.connect", "socket.sendto"])
@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", ELSEWHERE, "bank.invalid"])
def test_the_hook_refuses_what_is_not_loopback(event, host):
    with pytest.raises(PermissionError, match="keeps to loopback"):
        refuse_all_but_loopback(event, (None, (host, 1)))
    refuse_all_but_loopback(event, (None, ("127.0.0.1", 1)))
    refuse_all_but_loopback(event, (None, "/a/socket/file"))


def test_the_hook_refuses_to_look_up_names():
    with pytest.raises(PermissionError):
        refuse_all_but_loopback("socket.getaddrinfo", ("bank.invalid", 1, 0, 0, 0))
    refuse_all_but_loopback("socket.getaddrinfo", ("localhost", 1, 0, 0, 0))


def test_only_loopback_names_count_as_loopback():
    assert all(map(is_loopback, ["localhost", "127.0.0.2", "::1"]))
    assert not any(map(is_loopback, [None, "", "localhost.bank.invalid", "127.0.0.1.bank.invalid"]))


def test_a_part_that_flare_has_moved_is_not_passed_over():
    with pytest.raises(AttributeError):
        replace(pytest, "no_such_part", None)
