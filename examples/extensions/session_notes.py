"""`/note TEXT` keeps a note in the session, and every later prompt reminds the model of it.

The notes are entries of the session, so they follow a resume, a fork and a move in its tree.
"""

from omk_coding_agent import Extension


def setup(omk: Extension) -> None:
    def notes() -> str:
        kept = [f"- {text}" for text in omk.entries("note")]
        return "\n".join(["The user's notes:", *kept]) if kept else ""

    def note(text: str) -> str:
        if text:
            omk.append_entry("note", text)
        return notes() or "There are no notes."

    omk.register_command("note", note, "Keep a note for this session, or list the notes")
    omk.add_prompt_section(notes)
