"""`omk -p` and `omk --mode json`: run the prompts, and exit."""

from omk_agent_core.events import Event, ToolExecutionEnd, ToolExecutionStart
from omk_agent_core.messages import AssistantMessage, Text
from omk_agent_core.records import to_wire
from omk_coding_agent.frontends.process import run_process
from omk_coding_agent.frontends.prompts import Prompt, PromptSource, prompts_from
from omk_coding_agent.frontends.stderr import StderrUi, printable, say
from omk_coding_agent.frontends.stdout import Stdout
from omk_coding_agent.runner.events import AutoRetryStart, ExtensionError
from omk_coding_agent.runner.prompt_result import PromptResult
from omk_coding_agent.runner.runtime import Runtime
from omk_coding_agent.settings.files import UsageError
from omk_coding_agent.settings.options import Options

NO_PROMPT = 'Give a prompt, as in: omk -p "Explain this project."'
_BRIEF_CHARS = 100


def run_headless(
    options: Options, source: PromptSource, *, as_json: bool, deltas: bool, verbose: bool
) -> int:
    stdout = Stdout(deltas=deltas)

    async def front_end(runtime: Runtime) -> int:
        prompts = prompts_from(source, runtime)
        if not prompts:
            raise UsageError(NO_PROMPT)
        report_progress(runtime, verbose=verbose)
        if as_json:
            stdout.line(to_wire(runtime.conversation.session.header))
            runtime.subscribe(stdout.event)
        await runtime.wait_for_idle()  # an extension may have sent a prompt on `session_start`
        for prompt in prompts:
            earlier = runtime.last_result
            result = await _prompt(runtime, prompt)
            await runtime.wait_for_idle()  # an extension may have sent a prompt of its own
            unverified = result.stop and result.stop.reason == "verification"
            # A goal's later round may have passed where the first did not.
            if (unverified or not result.exit_code) and runtime.last_result is not earlier:
                result = runtime.last_result or result
            if result.exit_code:
                break
        result = await runtime.confirmed(result)
        if stdout.failure:
            raise stdout.failure
        if result.reply and not as_json:
            _print_reply(result.reply, stdout)
        if result.error:
            say(f"omk: {result.error}")
        return result.exit_code

    return run_process(options, StderrUi(), front_end)


async def _prompt(runtime: Runtime, prompt: Prompt) -> PromptResult:
    if "bestOf" not in runtime.services.settings.merged.get("verification", ()):
        return await runtime.prompt(prompt.text, prompt.images)
    from omk_coding_agent.best_of import prompt_best_of

    return await prompt_best_of(runtime, prompt.text, prompt.images)


def _print_reply(reply: AssistantMessage, stdout: Stdout) -> None:
    if reply.stop_reason in ("error", "aborted"):
        return
    text = "".join(f"{block.text}\n" for block in reply.content if isinstance(block, Text))
    stdout.write((printable(text) if stdout.is_terminal else text).encode(errors="replace"))
    if reply.stop_reason == "length":
        say("omk: The reply was cut off at the model's output limit.")


def report_progress(runtime: Runtime, *, verbose: bool) -> None:
    runtime.subscribe(_report_trouble)
    if verbose:
        runtime.subscribe(_report_calls)


def _report_trouble(event: Event) -> None:
    if isinstance(event, AutoRetryStart):
        count = f"{event.attempt} of {event.max_attempts}"
        say(f"omk: {event.error_message} (retry {count} in {event.delay_ms / 1000:.1f} s)")
    elif isinstance(event, ExtensionError):
        say(f"omk: {event.summary}")


def _report_calls(event: Event) -> None:
    if isinstance(event, ToolExecutionStart):
        subject = next((value for value in event.args.values() if isinstance(value, str)), "")
        say(f"  {event.tool_name} {_brief(subject)}")
    elif isinstance(event, ToolExecutionEnd) and event.is_error:
        last_line = event.to_message().text.strip().rpartition("\n")[2]
        say(f"  {event.tool_name} failed: {_brief(last_line)}")


def _brief(text: str) -> str:
    line = " ".join(text[: 10 * _BRIEF_CHARS].split())
    return line if len(line) <= _BRIEF_CHARS else f"{line[: _BRIEF_CHARS - 1]}…"
