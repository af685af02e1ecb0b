import json
import subprocess
import sys

# In a process of its own, since the launcher changes FLARE for good.
HANDLERS = """
import json
from nvflare.private.fed.client.admin_commands import AdminCommands
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from counterfoil.federated.flare import launcher

def names():
    return [type(one).__name__ for one in ClientRequestProcessors.request_processors + AdminCommands.commands]

before = names()
launcher.disarm_bank()
print(json.dumps([before, names()]))
"""


def test_a_bank_has_no_handlers_for_shells_reports_or_log_settings():
    before, after = json.loads(subprocess.check_output([sys.executable, "-c", HANDLERS]))
    for risky in ("Shell", "SysInfo", "ReportEnv", "Log", "ShowErrors", "Shutdown"):
        assert any(risky in name for name in before)
        assert not any(risky in name for name in after)
    assert "DeployProcessor" in after
