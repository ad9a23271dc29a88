"""Reversing what a prompt did to the workspace's files."""

from omk_coding_agent.undo.history import Undo
from omk_coding_agent.undo.report import UndoError, UndoReport

__all__ = ["Undo", "UndoError", "UndoReport"]
