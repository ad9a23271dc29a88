from omk_coding_agent.runner.ports.compactor import CompactionEnd, CompactionStart

__all__ = ["CompactionEnd", "CompactionStart"]
