"""One line of figures for each turn, for `omk stats`. It holds no prompt, argument or output."""

from functools import partial

from omk_agent_core import events
from omk_coding_agent.metrics.log import ASIDES, MetricsLog, metrics_folder
from omk_coding_agent.metrics.turns import TurnMeter, usage_figures
from omk_coding_agent.runner.events import AutoRetryStart
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import ModelSelect, SessionCompact, Spent
from omk_coding_agent.runner.ports.context_report import ContextPlanned


def setup(omk: Extension) -> None:
    folder = metrics_folder(omk.services.places, omk.services.options.copy_of)
    warn = partial(omk.ui.notify, kind="warning")
    log, asides = MetricsLog(folder, warn), MetricsLog(folder, warn, ASIDES)
    meter = TurnMeter()
    omk.on(events.TurnStart, meter.turn_started)
    omk.on(events.MessageUpdate, meter.chunk_arrived)
    omk.on(events.ToolExecutionStart, meter.call_started)
    omk.on(events.ToolExecutionEnd, meter.call_ended)
    omk.on(AutoRetryStart, meter.retry_planned)
    omk.on(ModelSelect, meter.model_changed)
    omk.on(SessionCompact, meter.compacted)
    omk.on(ContextPlanned, meter.context_planned)

    @omk.on(events.TurnEnd)
    def record(turn: events.TurnEnd) -> None:
        log.append(meter.finish(omk.conversation.session.id, turn.message))

    @omk.on(Spent)
    def record_aside(spent: Spent) -> None:
        if spent.is_aside:
            asides.append({"model": spent.model, "usage": usage_figures(spent.usage)})
