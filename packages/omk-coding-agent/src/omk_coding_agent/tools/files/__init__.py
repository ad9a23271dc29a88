"""The file tools: `read`, `write`, `edit`, `grep`, `find` and `ls`."""

from omk_coding_agent.tools.files.definitions import file_tools
from omk_coding_agent.tools.files.read import Attachment, attach_file
from omk_coding_agent.tools.files.seen import SeenFiles

__all__ = ["Attachment", "SeenFiles", "attach_file", "file_tools"]
