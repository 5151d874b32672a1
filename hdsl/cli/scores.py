"""The results of probes and evolutions, for people."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hdsl.api import store_flag
from hdsl.api.context import RunSummary
from hdsl.api.probe import ProbeResult, Results
from hdsl.cli.output import Output
from hdsl.cli.views import brief, show_changes, show_rest

if TYPE_CHECKING:
    from hdsl.api.evolve import EvolveResult
    from hdsl.api.forecast import Estimate

_COLUMNS = ("act", "abstain", "pair", "success")
_MOST_FAILURES = 20


def show_probe(output: Output, result: ProbeResult) -> None:
    arms, is_alone = result.arms, len(result.arms) == 1
    for arm in arms:
        _show_failures(output, "" if is_alone else f" [{arm.label}]", arm.results)
    _show_rates(output, "", {"" if is_alone else a.label: a.results for a in arms}, result.trials)
    for own, other, comparison in zip(arms[::2], arms[1::2], result.comparisons, strict=False):
        if not comparison:
            output.line(f"Too few episodes were scored to compare {own.label} with {other.label}.")
            continue
        finding = "beats" if comparison.significant else "is not shown to beat"
        gain = f"The gain is {comparison.size}."
        output.line(f"{own.label} {finding} {other.label}: {comparison}. {gain}")
        if not comparison.significant and comparison.lies_in_few_groups:
            output.line("It lies in a few tasks, so it needs more tasks, not more trials.")
    planned = sum(arm.results.planned for arm in arms)
    scored = sum(len(arm.results.scored) for arm in arms)
    retried = sum(e.grade.attempts > 1 for arm in arms for e in arm.results.episodes)
    retries = f", {retried} after a retry" if retried else ""
    output.line(f"Scored {scored} of {planned} episodes{retries}. {cost_line(result.summary)}")
    if result.cut_short:
        output.warn(f"{result.cut_short}; to go on, give --resume and a larger budget")
    output.document(result.to_json())


def show_evolution(output: Output, result: "EvolveResult", new: Path, store: Path) -> None:
    output.line()
    if result.finalist.edits:
        if not result.improved:
            output.line("The finalist, which is not certified:\n", bold=True)
        show_changes(output, result.finalist.edits, result.finalist.forbids, folds=True)
    output.line(result.verdict)
    if (patch := result.finalist_patch) and not result.improved:
        output.line(f"The finalist is kept as the patch {patch}. {_advice(result, store)}".strip())
    if result.before.episodes:
        _show_rates(output, "Test", {"before": result.before, "after": result.after}, 1)
    for model, (before, after) in result.transfers.items():
        _show_rates(output, f"Test under {model}", {"before": before, "after": after}, 1)
    unchanged = "" if result.improved else ", unchanged"
    output.line(f"Wrote {new}{unchanged}. {cost_line(result.summary)}")
    if result.adapter:
        output.line(f"Run it with --model local:{result.adapter}")
    output.document(result.to_json())


def _advice(result: "EvolveResult", store: Path) -> str:
    if not (result.needs and result.validation):
        return ""
    if result.needs == "tasks":
        probing = f"hdsl probe FILE --patch {result.finalist_patch} --tasks NEW{store_flag(store)}"
        cause = "Its gain lies in a few tasks, so it needs more tasks, not more trials."
        return f"{cause} Test it on new ones with `{probing}`."
    more = 2 * result.validation.trials
    return f"For more evidence, give this command again with --resume --max-trials {more}."


def show_estimate(output: Output, estimate: "Estimate") -> None:
    output.line(f"{estimate.planned} episodes; nothing was run.")
    spends = {"Likely": estimate.likely, "If each used all its turns": estimate.at_all_turns}
    for label, spend in spends.items():
        cost = f", costing {spend.cost:.2f}" if spend.cost else ""
        amounts = f"{spend.calls:,.0f} model calls and {spend.tokens:,.0f} tokens"
        output.line(f"{label}: {amounts}{cost}.")
    if estimate.validation:
        output.line(estimate.validation["outlook"])
    output.document(estimate.to_json())


def _show_failures(output: Output, label: str, results: Results) -> None:
    failures = [episode for episode in results.scored if not episode.passed]
    for episode in failures[:_MOST_FAILURES]:
        why = "; ".join(episode.shortfalls)
        output.line(brief(f"FAIL {episode.task.id}{label}: {why}"), fg="red")
    show_rest(output, len(failures) - _MOST_FAILURES)
    for error in results.errors[:3]:
        output.aside(f"error: {error}", fg="red")


def _show_rates(output: Output, title: str, rows: Mapping[str, Results], trials: int) -> None:
    table = [[title, *(name.title() for name in _COLUMNS)]]
    for label, results in rows.items():
        rates = [results.rates[name] for name in _COLUMNS]
        shares = (f"{r.passed / r.of:.0%} ({r.passed}/{r.of})" if r.of else "-" for r in rates)
        intervals = ("{:.0%} to {:.0%}".format(*r.interval) if r.interval else "-" for r in rates)
        table += [[label, *shares], ["  95% interval", *intervals]]
        if trials > 1:
            powers = (results.pass_power(name, trials) for name in _COLUMNS)
            table.append([f"  pass^{trials}", *("-" if p is None else f"{p:.0%}" for p in powers)])
        if results.mean_score is not None:
            table.append(["  mean score", *[""] * (len(_COLUMNS) - 1), f"{results.mean_score:.3f}"])
    margin = max(len(row[0]) for row in table)
    output.line()
    for number, (label, *cells) in enumerate(table):
        row = label.ljust(margin) + "".join(cell.rjust(18) for cell in cells)
        output.line(row, bold=not number)
    output.line()


def cost_line(summary: RunSummary) -> str:
    calls = f"{summary.model_calls} made, {summary.reused_replies} reused"
    cost = f" Cost: {summary.cost:.4g}." if summary.cost else ""
    return f"Sandbox: {summary.sandbox}. Model calls: {calls}.{cost}"
