"""Pure planning: from what each call claims to what each call waits for."""

from omk_agent_core.scheduling.dag import (
    DagPlan,
    assign_dag_dependencies,
    assign_dag_levels,
    schedule_dag_levels,
)
from omk_agent_core.scheduling.locks import conflicts
from omk_agent_core.scheduling.schedulers import (
    SCHEDULERS,
    Predecessors,
    SchedulerName,
    assign_waves,
    dag_v2,
    eager,
    sequential,
    waves_v1,
)

__all__ = [
    "SCHEDULERS",
    "DagPlan",
    "Predecessors",
    "SchedulerName",
    "assign_dag_dependencies",
    "assign_dag_levels",
    "assign_waves",
    "conflicts",
    "dag_v2",
    "eager",
    "schedule_dag_levels",
    "sequential",
    "waves_v1",
]
