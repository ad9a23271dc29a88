"""The report for people, made from the report as data and from nothing else."""

import json
from collections.abc import Iterable, Iterator
from statistics import median

from omk_agent_core.records import JsonObject

_CONCLUSIONS = {
    "candidate-better": "`{candidate}` passes more tasks than `{baseline}`.",
    "baseline-better": "`{candidate}` passes fewer tasks than `{baseline}`.",
    "equivalent": "`{candidate}` and `{baseline}` differ by less than the minimum effect.",
    "inconclusive": "Inconclusive: these tasks show neither a difference nor the absence of one.",
    "incomplete": "Incomplete: the comparison was stopped early, so it concludes nothing.",
    "non-comparative": "Non-comparative: the two sides differed in {unequal}. "
    "The figures describe the runs, and support no conclusion.",
}


def summary(report: JsonObject) -> str:
    analysis, plan = report["analysis"], report["plan"]
    low, high = analysis["interval"]
    conclusion = _CONCLUSIONS[report["conclusion"]]
    return (
        f"{conclusion.format(**report, unequal=', '.join(report['unequalConditions']))}\n\n"
        f"On {len(report['pairs'])} of {plan['tasks']} tasks, the pass rate of "
        f"`{report['candidate']}` less that of `{report['baseline']}` is "
        f"{100 * analysis['difference']:+.1f} points ({100 * plan['confidence']:g}% interval "
        f"{100 * low:+.1f} to {100 * high:+.1f}; exact p = {analysis['pValue']:.4g})."
    )


def to_markdown(report: JsonObject) -> str:
    return "\n\n".join(_sections(report)) + "\n"


def _sections(report: JsonObject) -> Iterator[str]:
    analysis, plan, pairs = report["analysis"], report["plan"], report["pairs"]
    baseline, candidate = report["baseline"], report["candidate"]
    yield f"# Comparison `{report['name']}`, {report['date'][:10]}"
    yield summary(report)
    yield _table(
        ["", f"`{candidate}` passed", f"`{candidate}` did not"],
        [
            [f"`{baseline}` passed", analysis["bothPassed"], analysis["onlyBaseline"]],
            [f"`{baseline}` did not", analysis["onlyCandidate"], analysis["neitherPassed"]],
        ],
    )
    yield _table(
        ["Configuration", "Passed", "Ended early", "Cost", "Tokens", "Median time", "Models"],
        (_totals(name, [pair["runs"][name] for pair in pairs]) for name in (baseline, candidate)),
    )
    yield "## Runs, in the order in which they ran"
    headings = "Task Revision Configuration Outcome Ended Cost Tokens Time Retries Interventions"
    yield _table(headings.split(), (_run(pair, name) for pair in pairs for name in pair["order"]))
    yield "## Method"
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    yield _table(
        ["", ""],
        [
            ["Started", report["date"]],
            ["Command", f"`{report['command']}`"],
            ["SHA-256 of the manifest", f"`{report['manifestSha256']}`"],
            ["Versions", versions],
            ["Cohort", plan["cohort"]],
            ["Test", plan["test"]],
            ["Interval", plan["interval"]],
            ["Confidence", f"{100 * plan['confidence']:g}%"],
            ["Minimum effect", f"{100 * plan['minimumEffect']:g} points"],
            ["Stop policy", f"{plan['stopPolicy']} ({plan['timeoutSeconds']:g} s)"],
        ],
    )
    yield "## Configurations"
    yield f"```json\n{json.dumps(report['configurations'], indent=2)}\n```"
    yield "Prompts, checks, paths and output are left out. Read this report before you publish it."


def _totals(name: str, runs: list[JsonObject]) -> list[object]:
    costs = [run["costUsd"] for run in runs]
    return [
        f"`{name}`",
        f"{sum(run['outcome'] == 'pass' for run in runs)} of {len(runs)}",
        sum(run["ended"] not in ("completed", "verification") for run in runs),
        _cost(None if None in costs else sum(costs)),
        f"{sum(run['tokens'] for run in runs):,}",
        f"{median(run['latencyMs'] for run in runs) / 1000:.1f} s",
        ", ".join(sorted({f"`{model}`" for run in runs for model in run["models"]})),
    ]


def _run(pair: JsonObject, name: str) -> list[object]:
    run = pair["runs"][name]
    return [
        *(f"`{text}`" for text in (pair["task"], pair["revision"][:12], name)),
        run["outcome"],
        run["ended"],
        _cost(run["costUsd"]),
        f"{run['tokens']:,}",
        f"{run['latencyMs'] / 1000:.1f} s",
        run["retries"],
        run["interventions"],
    ]


def _cost(dollars: float | None) -> str:
    return "unknown" if dollars is None else f"${dollars:.4f}"


def _table(headings: list[str], rows: Iterable[list[object]]) -> str:
    lines: list[Iterable[object]] = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(str(cell).split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)
