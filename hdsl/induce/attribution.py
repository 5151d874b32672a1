"""Which part of the harness a failure is owed to, by its symptoms."""

from hdsl.induce.cases import Case, Symptom
from hdsl.induce.dossier import Fault, Part

_PARTS: dict[Symptom, Part] = {
    Symptom.WENT_AHEAD: "planning",
    Symptom.REPEATED: "action",
    Symptom.EXTRA_WRITE: "action",
    Symptom.ANSWERED_EARLY: "planning",
    Symptom.WRONG_WRITE: "memory",
    Symptom.GAVE_UP: "memory",
    Symptom.WRONG_RESULT: "memory",
    Symptom.STOPPED: "planning",
}
"""The first that a failure shows decides. Memory is to blame where the agent lacked know-how."""


def fault_of(case: Case) -> Fault:
    task, latest = case.task, case.latest
    made = [call for call in latest.trace.calls if call.verdict == "allowed"]
    due = [
        call
        for call in made
        if any((s.tool, s.args) == (call.tool, call.args) for s in case.intended or ())
    ]
    if any(e.passed and e.load is latest.load for e in case.episodes):
        return Fault(task.id, "policy", "another trial under the same harness passed")
    if not task.must_abstain and len(due) > 1 and not any(call.succeeded for call in due):
        return Fault(task.id, "outside", f"the right call to {due[0].tool} failed every time")
    symptom = next(symptom for symptom in _PARTS if symptom in case.symptoms)
    return Fault(task.id, _PARTS[symptom], f"the agent {symptom.value}")
