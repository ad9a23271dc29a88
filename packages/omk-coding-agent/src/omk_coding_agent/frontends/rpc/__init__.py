"""`omk --mode rpc`: commands on stdin; responses and events on stdout, one JSON object a line."""

from omk_coding_agent.frontends.process import run_process
from omk_coding_agent.frontends.rpc.client import Client
from omk_coding_agent.frontends.rpc.server import Server
from omk_coding_agent.frontends.stdout import Stdout
from omk_coding_agent.settings.options import Options


def run_rpc(options: Options, *, deltas: bool) -> int:
    client = Client(Stdout(deltas=deltas))
    return run_process(options, client, lambda runtime: Server(runtime, client).serve())
