"""`init --agent` and `compile --to AGENT`."""

import json
from pathlib import Path

import pytest

from hdsl import Gate
from hdsl.api.agent_files import export_agent, import_agent
from hdsl.coding.files.folder import ProjectFolder
from hdsl.coding.files.formats import AGENT_FORMATS
from hdsl.core.errors import InputError
from hdsl.core.progress import LOGGED
from tests.coding.hooked import write_harness
from tests.coding.projects import CLAUDE, PROJECTS, snapshot, write_files

HARNESS = Path("agent.hdsl")
each_agent = pytest.mark.parametrize("agent", PROJECTS)


def imported(agent, files=None, **how):
    write_files(PROJECTS[agent] if files is None else files, **how)
    return import_agent(agent, HARNESS, LOGGED)


def exported(agent, target=None, check=False):
    return export_agent(HARNESS, agent, target, check, LOGGED)


def setup_of(agent, folder="."):
    return AGENT_FORMATS[agent](ProjectFolder(Path(folder))).read()


def verdict(tool, **args):
    talk = Gate(HARNESS, store=None).conversation(context={"home": "/home/dev"})
    return talk.check(tool, args).verdict


def on_windows(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.slow
@each_agent
@pytest.mark.parametrize("saved", [str.encode, on_windows])
def test_import_then_export_changes_no_byte(agent, saved):
    imported(agent, saved=saved)
    before, summary = snapshot(), exported(agent)
    assert (summary.changed, summary.kept, snapshot()) == ([], [], before)


@pytest.mark.slow
@each_agent
def test_an_export_into_an_empty_folder_is_equivalent(agent):
    imported(agent)
    exported(agent, Path("out"))
    old, new = setup_of(agent), setup_of(agent, "out")
    assert (set(new.permissions), new.servers, new.turns) == (
        set(old.permissions),
        old.servers,
        old.turns,
    )
    for name, skill in old.skills.items():
        assert (new.skills[name].description, new.skills[name].text) == (
            skill.description,
            skill.text,
        )
    for name, was in old.subagents.items():
        now = new.subagents[name]
        assert (now.prompt.strip(), now.tools) == (was.prompt.strip(), was.tools)
    lines = [
        line for each in old.instructions for line in each.text.splitlines() if line[:1] != "@"
    ]
    assert lines and set(lines) <= {line for e in new.instructions for line in e.text.splitlines()}
    assert exported(agent, Path("out"), check=True).changed == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["claude", "codex", "opencode"])
@pytest.mark.parametrize("target", ["claude", "codex", "opencode"])
def test_one_harness_serves_every_agent(source, target):
    imported(source)
    exported(target, Path("out"))
    there = setup_of(target, "out")
    assert ([*there.skills], [*there.subagents]) == (["release"], ["reviewer"])
    assert there.servers["docs"].command == ("docs-server", "-q")
    assert "edit" not in there.subagents["reviewer"].tools
    assert ("ask", "git push *") in [(rule.verdict, rule.pattern) for rule in there.permissions]
    assert exported(target, Path("out"), check=True).changed == []


@pytest.mark.slow
def test_claudes_rules_become_guards():
    summary = imported("claude")
    assert summary.carried == {"prompts": 2, "skills": 1, "subagents": 1, "rules": 7, "servers": 2}
    left = "\n".join(map(str, summary.not_carried))
    assert all(part in left for part in ("`model`", "1 `allow` rule", ".claude/commands/fix.md"))
    commands = {
        "sh -c 'npm publish'": "deny",
        "docker image prune": "deny",
        "cat /home/dev/notes/a": "deny",
        "touch vendor/a": "deny",
        "git push -f": "deny",
        "git push": "ask",
        "docker ps; cat vendor/a": "allow",
        "echo $ANYTHING": "allow",
    }
    assert {command: verdict("shell", command=command) for command in commands} == commands
    assert verdict("fetch", url="https://example.org/a") == "deny"
    assert verdict("fetch", url="https://example.com/a") == "allow"
    assert verdict("other", name="mcp__docs__drop", args={}) == "deny"
    assert verdict("other", name="mcp__docs__find", args={}) == "allow"


def test_in_opencode_the_last_rule_wins():
    imported("opencode")
    assert [verdict("shell", command=c) for c in ("npm i", "npm test")] == ["deny", "allow"]
    assert [verdict("edit", path=p) for p in ("vendor/a", "vendor/ours/a")] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("guard", "rules"),
    [
        ('on: shell; require: not runs(args, "npm publish")', ["Bash(npm publish *)"]),
        ('on: read; require: not under(args.path, "**/*.db")', ["Read(**/*.db)"]),
        ('on: read; require: not matches(args.path, "^(.*/)?keys(/.*)?$")', ["Read(**/keys)"]),
        ('on: edit; require: not matches(args.path, "^docs/[^/]*(/.*)?$")', ["Edit(./docs/*)"]),
        ('on: read; require: not matches(args.path, "^keys$")', []),
        ('on: read; require: not matches(args.path, "^(/.*)?$")', []),
        ('on: shell; require: not runs(args, ["npm", "!npm test"])', []),
        ('on: shell; when: runs(args, "git push"); require: not runs(args, "npm")', []),
        ('on: shell; when: runs(args, "git push"); require: seen(read)', []),
        ("effect: write; require: false", []),
    ],
)
def test_a_guard_is_exported_only_if_a_permission_rule_can_say_it(guard, rules):
    write_harness(f"guard g {{ {guard} }}")
    is_left = "guardrails.g" in [note.place for note in exported("claude").not_carried]
    settings = json.loads(snapshot().get(".claude/settings.json", '{"permissions": {"deny": []}}'))
    assert (settings["permissions"]["deny"], is_left) == (rules, not rules)


def test_only_what_the_gate_enforces_is_said_to_need_it():
    claim = "invariant once { holds: len(calls(fetch)) <= 1 }"
    rest = 'budget { calls: 9 }; memory { example time { request: "When?"; answer: "Now." } }'
    write_harness(claim, rest)
    notes = {note.place: "hdsl install" in note.why for note in exported("claude").not_carried}
    assert notes.items() >= {"budget.calls": True, "memory.time": False}.items()
    assert "guardrails.once" not in notes


def test_an_export_keeps_what_people_wrote_and_takes_back_its_own():
    write_files({"AGENTS.md": "Ours.\n", ".codex/config.toml": '# Ours\nmodel = "large"\n'})
    before = snapshot()
    skill = 'action { skill tidy { description: "Tidies"; text: "Tidy up." } }'
    write_harness("", f'prompt role {{ text: "Be kind." }}\n{skill}')
    exported("codex")
    assert Path("AGENTS.md").read_text().startswith("Ours.") and [*setup_of("codex").skills] == [
        "tidy"
    ]
    assert "Be kind." in Path("AGENTS.md").read_text()
    write_harness("")
    exported("codex")
    assert snapshot() == before | {"agent.hdsl": HARNESS.read_bytes()}


def test_a_replaced_text_is_kept():
    imported("claude")
    HARNESS.write_text(HARNESS.read_text().replace("Find bugs.", "Praise it."))
    [backup] = exported("claude").backups
    assert backup.read_text() == CLAUDE[".claude/agents/reviewer.md"]
    assert setup_of("claude").subagents["reviewer"].prompt.strip() == "Praise it."


def test_no_credential_is_copied_or_shown():
    servers = {
        "a": {"command": "a", "env": {"KEY": "made-up-value"}},
        "b": {"command": "b", "args": ["--api-key", "made-up-value"]},
        "c": {"url": "https://example.com", "headers": {"Authorization": "Bearer made-up-value"}},
    }
    summary = imported("claude", {".mcp.json": json.dumps({"mcpServers": servers})})
    assert (summary.carried["servers"], len(summary.not_carried)) == (2, 3)
    assert "made-up-value" not in HARNESS.read_text() + repr(summary)


def test_no_link_leads_out_of_the_project(tmp_path, monkeypatch):
    write_files({"outside.md": "Private.", "project/README": ""})
    monkeypatch.chdir("project")
    Path("AGENTS.md").symlink_to(tmp_path / "outside.md")
    assert "leads out" in imported("codex", {}).not_carried[0].why
    write_harness("", 'prompt role { text: "Be kind." }')
    with pytest.raises(InputError, match="leads out"):
        exported("codex")
    assert (tmp_path / "outside.md").read_text() == "Private."


@pytest.mark.parametrize(
    ("agent", "name"),
    [("claude", ".mcp.json"), ("opencode", "opencode.json"), ("mini", "mini.yaml")],
)
def test_settings_behind_a_link_out_of_the_project_are_noted(tmp_path, monkeypatch, agent, name):
    write_files({"outside": "{}", "project/README": ""})
    monkeypatch.chdir("project")
    Path(name).symlink_to(tmp_path / "outside")
    assert name in [note.place for note in setup_of(agent).left_out if "leads out" in note.why]


@pytest.mark.parametrize(
    ("agent", "name", "text", "message"),
    [
        ("claude", ".claude/settings.json", '{\n"a" 1}', "settings.json:2:5: not JSON"),
        ("claude", ".claude/settings.json", '{"permissions": {"deny": "x"}}', "must be a list"),
        ("claude", ".claude/agents/a.md", "---\nname: a\n", "a.md:1: .* no closing"),
        ("codex", "AGENTS.md", "# Rules\n\nBe brief.\0\n", "AGENTS.md:3: it has a NUL"),
        ("codex", ".codex/config.toml", "a = ", "config.toml: not TOML"),
        ("codex", ".codex/rules/a.rules", "\nprefix_rule(", "a.rules:2: not a rules file"),
        ("opencode", "opencode.json", '{"permission": {"bash": "no"}}', "allow, ask or deny"),
        ("opencode", "opencode.json", '{"tools": []}', "`tools` must be an object"),
        ("mini", "mini.yaml", "agent: [", "mini.yaml:1: not YAML"),
    ],
)
def test_a_broken_file_is_named(agent, name, text, message):
    with pytest.raises(InputError, match=message):
        imported(agent, {name: text})
    assert not HARNESS.exists()


@pytest.mark.slow
def test_check_fails_until_the_files_are_written(hdsl):
    write_files(CLAUDE)
    assert hdsl("init", "--agent", "claude", "--json").json["carried"]["skills"] == 1
    before = snapshot()
    assert hdsl("compile", HARNESS, "--to", "codex", "--check").returncode == 1
    assert snapshot() == before
    assert "hdsl install codex" in hdsl("compile", HARNESS, "--to", "codex").stdout
    assert hdsl("compile", HARNESS, "--to", "codex", "--check").returncode == 0


def test_imported_rules_leave_everyday_work_alone():
    rules = ["Read(./.env)", "Read(./secrets/**)", "Edit(vendor/**)", "Bash(cat * state)"]
    rules += ["Bash(git checkout -- *)", "Bash(git push*)", "Bash(vercel:*)"]
    imported("claude", {".claude/settings.json": json.dumps({"permissions": {"deny": rules}})})
    harmless = ["rg key", "grep -r key --include=*.py .", "find . -name '*.pyc' -delete"]
    harmless += ["cat a; echo $PATH", "git checkout main"]
    forbidden = ["rg key secrets", "git checkout -- a", "git -C app push", "npx vercel@2"]
    forbidden += ["cat a state", "npx prettier --write vendor/a.js"]
    assert [c for c in harmless + forbidden if verdict("shell", command=c) == "deny"] == forbidden
    assert verdict("search", path=".") == verdict("search", glob="**/*.py") == "allow"
    assert exported("claude").changed == []
    exported("codex")
    assert {rule.pattern for rule in setup_of("codex").permissions} == {"git push *", "vercel *"}
