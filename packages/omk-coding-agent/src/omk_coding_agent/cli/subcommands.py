"""The subcommands and their lines in the help. Each is the `command` of the module of its name."""

SUBCOMMANDS = {
    "undo": "Reverse the file changes of the last prompt.",
    "trust": "Let this folder's settings, extensions, skills and servers load.",
    "evidence": "Show a run's verdict, claims and receipts, and check them again.",
    "goal": "Keep a goal that outlives a session.",
    "wiki": "Ask or extend an OKF wiki, or keep a wiki of this repository.",
    "memory": "Keep notes that are recalled while their code is unchanged.",
    "stats": "Sum up turns, tokens, cost and tool calls.",
    "compare": "Compare two configurations on a set of tasks.",
    "context": "Show what goes into a request, in which form, and why.",
    "route": "Show the thinking level that the router picks for a prompt.",
    "shard": "Run a test command in parallel, resumable parts.",
    "acp": "Serve an editor over the Agent Client Protocol.",
    "doctor": "Check this machine and this configuration.",
    "provider": "Check a provider.",
    "session": "Check or repair session files.",
    "completion": "Print a shell's completion script.",
}
