"""One line of figures for each turn, for `omk stats`. It holds no prompt, argument or output."""

from omk_agent_core import events
from omk_coding_agent.metrics.log import MetricsLog, metrics_folder
from omk_coding_agent.metrics.turns import TurnMeter
from omk_coding_agent.runner.events import AutoRetryStart
from omk_coding_agent.runner.extension import Extension
from omk_coding_agent.runner.hook_events import ModelSelect, SessionCompact
from omk_coding_agent.runner.ports.context_report import ContextPlanned


def setup(omk: Extension) -> None:
    folder = metrics_folder(omk.services.places, omk.services.options.copy_of)
    log = MetricsLog(folder, warn=lambda text: omk.ui.notify(text, "warning"))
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
