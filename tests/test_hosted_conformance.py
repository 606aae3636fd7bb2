"""The providers' conformance suite on `modal` and `vercel`, which must do what any provider program does.

The test of network policy is left out: it runs the engine in a network that has no stand-ins.
"""

import pytest
import test_providers as suite
from support.hosted import open_cloud
from support.providers import LIMITS, Provider, open_provider

pytestmark = [*suite.pytestmark, pytest.mark.extended]

server, box = suite.server, suite.box
globals().update({name: getattr(suite, name) for name in suite.CAPABILITIES if name != "test_network_policy"})


@pytest.fixture
def has_it(request):
    return "program" not in suite.CAPABILITIES[request.node.originalname][1]


@pytest.fixture(scope="module", params=["modal", "vercel"])
def provider(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with open_cloud(folder / "cloud") as cloud, open_provider("native", folder) as plain:
        settings = f'[sandbox]\nprovider = "{request.param}"\ncriu = false\n{LIMITS}'
        cloud.connect(plain.rollcage, f"{settings}[providers.vercel]\n")
        yield Provider(request.param, plain.rollcage, lambda: len(cloud.computers()))
