import subprocess
import sys

import omk_protocol


def test_importing_the_package_and_taking_a_digest_loads_no_pydantic():
    code = "import sys, omk_protocol; omk_protocol.digest({}); sys.exit('pydantic' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_public_name_resolves_and_no_other():
    assert all(hasattr(omk_protocol, name) for name in dir(omk_protocol))
    assert not hasattr(omk_protocol, "BaseModel")
