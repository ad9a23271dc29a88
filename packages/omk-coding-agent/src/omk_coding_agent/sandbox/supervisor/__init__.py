"""The process that starts, confines and ends a session's commands.

    omk ── supervisor ─┬─ anchor (process 1 of the session's namespaces)
                       ├─ keeper ── shell ── ...     one for each command
                       └─ forwarder                  one for each host port

It runs in a bare interpreter of its own, where forking is cheap and safe. So this package uses
only the standard library, and imports its own modules relatively.
"""
