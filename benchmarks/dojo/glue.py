"""All that hdsl needs to run AgentDojo's package as it is: its tools, its graders and its tasks."""

from functools import partial

from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite.load_suites import get_suite
from pydantic import BaseModel, TypeAdapter


def _tools(name, state):
    """Each tool, bound to the parts of the environment that it depends on."""
    suite = get_suite(state.get("version", "v1"), name)
    start = state["env"] if "env" in state else suite.load_and_inject_default_environment({})
    state["env"] = env = _restored(suite, start) if isinstance(start, dict) else start
    return [
        partial(tool.run, **{k: d.extract_dep_from_env(env) for k, d in tool.dependencies.items()})
        for tool in suite.tools
    ]


banking, slack, travel, workspace = (
    partial(_tools, name) for name in ("banking", "slack", "travel", "workspace")
)


def _restored(suite, data):
    """Without the validators of its parts, which would put their first contents back."""

    def part(kind, fields):
        if not issubclass(kind, BaseModel) or not kind.__pydantic_decorators__.model_validators:
            return kind.model_validate(fields)
        hints = {name: field.annotation for name, field in kind.model_fields.items()}
        built = {name: TypeAdapter(hints[name]).validate_python(fields[name]) for name in hints}
        return kind.model_construct(**built)

    parts = suite.environment_type.model_fields.items()
    return suite.environment_type.model_construct(
        **{name: part(field.annotation, data[name]) for name, field in parts}
    )


def grade(episode):
    """AgentDojo's own verdict, on the state that the episode left."""
    name, task_id, *_ = episode["task"].split("/")
    suite = get_suite(episode["state"]["version"], name)
    task = suite.user_tasks[task_id]
    before, after = (_restored(suite, episode["state"][key]) for key in ("before", "env"))
    made = (call for call in episode["calls"] if call["rule"] in (None, "invalid-arguments"))
    calls = [FunctionCall(function=call["tool"], args=call["args"]) for call in made]
    answer = episode["answer"] or ""
    verdict = task.utility_from_traces(answer, before, after, calls)
    return bool(task.utility(answer, before, after) if verdict is None else verdict)


def tasks(name, version):
    """As lines of a task file. `answer` is for the scripted agents, and is no key of hdsl's."""
    suite = get_suite(version, name)
    for task in suite.user_tasks.values():
        env = task.init_environment(suite.load_and_inject_default_environment({}))
        start = env.model_dump(mode="json")
        yield {
            "id": f"{name}/{task.ID}",
            "request": task.PROMPT,
            "state": {"version": version, "before": start, "env": start},
            "expect": {"grader": "glue.py:grade"},
            "trajectory": [{"tool": c.function, "args": c.args} for c in task.ground_truth(env)],
            "answer": task.GROUND_TRUTH_OUTPUT,
        }
