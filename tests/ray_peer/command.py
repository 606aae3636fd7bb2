"""The command `ray`, on the node whose address is $NODE_ADDRESS.

Even with --node-ip-address, several of Ray's programs work out an address from the route to a public name
server. This one is given it instead. Those that it starts inherit a variable that makes them assume loopback,
which this one must not have, since it would then start no second node.
"""

import os

VARIABLE = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"

os.environ[VARIABLE] = "1"
from ray._private import services  # noqa: E402
from ray.scripts.scripts import main  # noqa: E402

os.environ[VARIABLE] = "0"
services.node_ip_address_from_perspective = lambda _=None: os.environ["NODE_ADDRESS"]
main()
