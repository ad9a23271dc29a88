"""A stand-in for the AdaptOrch MCP server, written from its public interface.

It speaks JSON-RPC by hand, at protocol version 2024-11-05, so the SDK is tested against something
other than itself. As a script it serves stdio; `serve_http` serves `/mcp` on loopback.
"""

import argparse
import json
import os
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "local-test-token"
RUN_OPTIONS = "synthesis_mode model budget_policy wait_for_terminal timeout_seconds"
REMOTE_TOOLS = {
    "run": f"prompt payload {RUN_OPTIONS} poll_interval_seconds",
    "get_run": "run_id",
    "get_artifacts": "run_id",
    "list_runs": "page page_size",
    "cancel_run": "run_id",
    "server_metrics": "",
    "capabilities": "",
    "plan_catalog": "",
}
FULL_TOOLS = REMOTE_TOOLS | {
    "run": REMOTE_TOOLS["run"] + " trace verification_commands",
    "get_traces": "run_id",
    "route_topology": "subtasks dependencies",
}
WALL = {
    "verdict": "PASS",
    "blockers": [],
    "advisories": [],
    "evidence_notes": ["candidates agree"],
    "recommended_action": "observe",
    "correctness_claim": False,
    "selection_mutated": False,
    "claim_boundary": "information only",
}


class RpcError(Exception):
    pass


class Server:
    def __init__(self, profile):
        tools = FULL_TOOLS if profile == "full" else REMOTE_TOOLS
        self.tools = {f"adaptorch_{name}": takes.split() for name, takes in tools.items()}
        self.runs = {}
        self.calls = []

    def answer(self, message):
        if "id" not in message:
            return None
        try:
            outcome = {"result": self.dispatch(message["method"], message.get("params") or {})}
        except RpcError as error:
            outcome = {"error": {"code": error.args[0], "message": error.args[1]}}
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})

    def dispatch(self, method, params):
        if method == "initialize":
            info = {"name": "adaptorch-stand-in", "version": "0"}
            return {
                "protocolVersion": "2024-11-05",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        if method == "tools/list":
            return self.page_of_tools(int(params.get("cursor") or 0))
        if method == "tools/call":
            return self.call(params["name"], params.get("arguments") or {})
        raise RpcError(-32601, "unknown method")

    def page_of_tools(self, start):
        def schema(takes):
            properties = {name: {} for name in takes}
            return {"type": "object", "properties": properties, "additionalProperties": False}

        tools = [{"name": name, "inputSchema": schema(takes)} for name, takes in self.tools.items()]
        more = {"nextCursor": str(start + 5)} if start + 5 < len(tools) else {}
        return {"tools": tools[start : start + 5], **more}

    def call(self, name, arguments):
        self.calls.append(name)
        if name not in self.tools:
            raise RpcError(-32601, "unknown tool")
        if not set(arguments) <= set(self.tools[name]):
            raise RpcError(-32602, "unknown argument")
        if "run_id" in arguments and arguments["run_id"] not in self.runs:
            raise RpcError(-32603, "no such run")
        body = getattr(self, name.removeprefix("adaptorch_"))(**arguments)
        structured = {"structuredContent": body} if name == "adaptorch_get_run" else {}
        return {
            "content": [{"type": "text", "text": json.dumps(body)}],
            "isError": False,
            **structured,
        }

    def run(self, prompt=None, payload=None, synthesis_mode="robust", wait_for_terminal=True, **_):
        run_id = f"run-{len(self.runs) + 1}"
        status = "SUCCEEDED" if wait_for_terminal else "QUEUED"
        self.runs[run_id] = {"run_id": run_id, "status": status, "synthesis_mode": synthesis_mode}
        return self.runs[run_id]

    def get_run(self, run_id):
        return {**self.runs[run_id], "correctness_wall": WALL}

    def get_artifacts(self, run_id):
        return {"run_id": run_id, "artifacts": {"answer": f"adaptorch://{run_id}/answer.md"}}

    def get_traces(self, run_id):
        return {"run_id": run_id, "traces": [{"kind": "tool_call", "status": "ok"}]}

    def list_runs(self, page=1, page_size=20):
        items = list(self.runs.values())[(page - 1) * page_size : page * page_size]
        return {"items": items, "page": page, "has_next": page * page_size < len(self.runs)}

    def cancel_run(self, run_id):
        self.runs[run_id]["status"] = "CANCELLING"
        return self.runs[run_id]

    def route_topology(self, subtasks, dependencies=None):
        return {"topology": "sequential" if dependencies else "parallel", "width": len(subtasks)}

    def server_metrics(self):
        return {
            "tool_calls": len(self.calls),
            "tool_errors": 0,
            "p50_latency_ms": 1,
            "p95_latency_ms": 2.5,
            "notification_failures": 0,
            "status_counts": {},
        }

    def capabilities(self):
        return {
            "synthesis_modes": ["robust"],
            "connectors": [],
            "cloud_plan_catalog": {},
            "server_capabilities": {},
        }

    def plan_catalog(self):
        return {"plans": [], "notes": [], "sourceOfTruth": "stand-in", "currency": "USD"}


@contextmanager
def serve_http(server):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/mcp" or self.headers["Authorization"] != f"Bearer {TOKEN}":
                self.send_error(401)
                return
            body = (server.answer(message) or "").encode()
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/mcp"
        finally:
            http.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--transport", choices=["stdio"], required=True)
    parser.add_argument("--base-url", required=True)
    parser.parse_args()
    if os.environ.get("ADAPTORCH_CONTROL_PLANE_TOKEN") != TOKEN:
        sys.exit("wrong token")
    stdio_server = Server(os.environ.get("ADAPTORCH_MCP_EXPOSURE_PROFILE", "remote"))
    for line in sys.stdin:
        if reply := stdio_server.answer(json.loads(line)):
            print(reply, flush=True)
