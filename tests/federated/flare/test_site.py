import pytest
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessagePropKey
from nvflare.fuel.f3.message import Message

from counterfoil.federated.flare.site import Gate


@pytest.mark.parametrize(
    ("peer", "origin", "destination", "passes"),
    [
        ("north", "north", "server", True),
        ("north", "north.job", "server.job", True),
        (None, "server.job", "south.job", True),
        ("north", "north.job", "south.job", False),
        ("north", "south.job", "server.job", False),
        ("north", "server.job", "south.job", False),
    ],
)
def test_a_bank_talks_only_to_the_coordinator_in_its_own_name(peer, origin, destination, passes):
    message = Message({MessageHeaderKey.ORIGIN: origin, MessageHeaderKey.DESTINATION: destination})
    message.set_prop(MessagePropKey.COMMON_NAME, peer)
    assert (Gate.screen(message) is None) == passes
