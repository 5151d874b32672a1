"""Checks and formats a harness. None of its Python is run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from hdsl.api.invariants import InvariantResult, prove_invariants
from hdsl.core.errors import (
    NOWHERE,
    Diagnostic,
    HdslError,
    InvalidHarnessError,
    Severity,
    SourceFile,
)
from hdsl.core.io import read_source, write_text
from hdsl.lang.compiler.harness import Harness, load_harness
from hdsl.lang.syntax.formatter import format_document
from hdsl.lang.syntax.parser import parse

_PROOF_HELP = "a proof is easiest where a guard checks the same expression before each call"


@dataclass(frozen=True)
class CheckResult:
    """What was found in one file."""

    diagnostics: tuple[Diagnostic, ...] = ()
    error: HdslError | None = None
    changed: bool = False
    """Whether `fmt` gives it another text."""
    invariants: tuple[InvariantResult, ...] = ()

    @property
    def ok(self) -> bool:
        return self.error is None


def check(harness: str | PathLike[str], *, prove: bool = False) -> CheckResult:
    """Finds the mistakes in a harness. With `prove`, it also proves or breaks each invariant, and
    finds rules that never pass or never object."""
    try:
        loaded = load_harness(Path(harness))
        return _proved(loaded) if prove else CheckResult(loaded.warnings)
    except HdslError as error:
        return _failed(Path(harness), error)


def fmt(file: Path, *, write: bool) -> CheckResult:
    try:
        source = read_source(file)
        text = format_document(parse(source))
        if write and text != source.text:
            write_text(file, text)
        return CheckResult(changed=text != source.text)
    except HdslError as error:
        return _failed(file, error)


def _failed(file: Path, error: HdslError) -> CheckResult:
    whole_file = Diagnostic(SourceFile(str(file), ""), NOWHERE, "file", str(error))
    return CheckResult(error.diagnostics or (whole_file,), error)


def _proved(harness: Harness) -> CheckResult:
    invariants = tuple(prove_invariants(harness))
    found = (*harness.warnings, *_dead_rules(harness), *_unproved(harness, invariants))
    is_broken = any(invariant.verdict == "broken" for invariant in invariants)
    error = InvalidHarnessError(found) if is_broken else None
    return CheckResult(found, error, invariants=invariants)


def _unproved(harness: Harness, invariants: Sequence[InvariantResult]) -> Iterator[Diagnostic]:
    for result in (result for result in invariants if result.verdict != "proved"):
        severity: Severity = "error" if result.verdict == "broken" else "warning"
        help = "the gate lets the printed `test` block through" if result.test else _PROOF_HELP
        for document in (harness.document, *harness.libraries):
            if node := document.find(("guardrails", result.name)):
                source, span = document.source, node.name_span
                yield Diagnostic(source, span, "invariant", str(result), help, severity)
                break


def _dead_rules(harness: Harness) -> Iterator[Diagnostic]:
    from hdsl.verify.proofs import dead_rules

    for rule, fate in dead_rules(harness.plan):
        if node := harness.document.find(rule.path):
            source, message = harness.document.source, f"`{rule.name}` {fate}"
            yield Diagnostic(source, node.name_span, "dead-rule", message, None, "warning")
