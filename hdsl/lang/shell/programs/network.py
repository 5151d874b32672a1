"""Programs that fetch from other machines, or send files to them."""

import re
from collections.abc import Iterable

from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.programs.behaviour import Behaviour, Impact, ProgramCall, ProgramTable
from hdsl.lang.shell.programs.files import copies
from hdsl.lang.shell.words import HOLE, NO_TEXT, ShellWord, below, inside, with_contents

_CURL_DATA = "-d -F -H --data --data-binary --data-ascii --data-urlencode --form --json --header"
_CURL_VALUES = (
    f"{_CURL_DATA} -o -T -X -u -A -e -b -c -m -w -x -K -D -E -C -r --output --output-dir "
    "--upload-file --request --user --user-agent --max-time --connect-timeout --retry --proto "
    "--write-out --data-raw --cert --key --cacert --cookie --cookie-jar --dump-header"
)
_WGET_VALUES = (
    "-O -P -o -i -t -T -U --output-document --directory-prefix --post-file --body-file --header"
)
_RSYNC_VALUES = "-e -f --exclude --include --filter --exclude-from --files-from --rsh"
_UPLOADED = re.compile(r"(?:[\w\[\]-]+=?)?[@<]([^;]+)")
_REMOTE = re.compile(r"[^/]+:")


def _saved_names(urls: Iterable[ShellWord]) -> list[ShellWord]:
    names = (url.with_text(re.split(r"[?#]", url.text)[0]).basename for url in urls)
    # Whatever the address is, the file gets a name with no folder in it.
    return [name.with_text(name.text.replace(HOLE, "?download")) for name in names]


def _saved_in(folders: list[ShellWord], files: list[ShellWord]) -> list[ShellWord]:
    """The last folder counts, if any is given. `-` is standard output."""
    return [inside(folders[-1], file) if folders and file.text != "-" else file for file in files]


def _fetching(sent: list[ShellWord], saved: list[ShellWord]) -> Behaviour:
    return Behaviour(sent, saved, impact=Impact.LISTED, downloads=True)


def _curl(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, _CURL_VALUES)
    sent = line.values("-T --upload-file")
    for value in line.values(_CURL_DATA):
        if found := _UPLOADED.match(value.text):
            sent.append(value.with_text(found[1]))
    sent += (w.with_text(w.text[7:]) for w in line.operands if w.text.startswith("file://"))
    saved = line.values("-o --output")
    if line.has("-O --remote-name"):
        saved += _saved_names(line.operands)
    saved = _saved_in(line.values("--output-dir"), saved)
    return _fetching(sent, [*saved, *line.values("-c --cookie-jar -D --dump-header")])


def _wget(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, _WGET_VALUES)
    saved = line.values("-O --output-document")
    if not saved and not line.has("--spider"):
        saved = _saved_in(line.values("-P --directory-prefix"), _saved_names(line.operands))
    return _fetching(line.values("--post-file --body-file -i"), saved)


def _httpie(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-o -a --output --auth")
    uploads = filter(None, (_UPLOADED.match(word.text) for word in line.operands))
    return _fetching([ShellWord(found[1]) for found in uploads], line.values("-o --output"))


def _remote_copy(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, _RSYNC_VALUES if call.name == "rsync" else "-i -P -o -F -J -l")
    if len(line.operands) < 2 or (call.name == "rsync" and line.has("-n --dry-run")):
        return Behaviour(impact=Impact.LISTED)
    *sources, target = line.operands
    read = with_contents(source for source in sources if not _REMOTE.match(source.text))
    deleted = list(read) if line.has("--remove-source-files") else []
    if _REMOTE.match(target.text):
        return Behaviour(read, deletes=deleted, impact=Impact.LISTED)
    written = copies(sources, target, deep=True)
    if any(name.startswith("--del") for name, _ in line.options):
        is_merged = any(source.text.endswith("/") for source in sources)
        deleted += [below(target)] if is_merged else written[1:]
    return Behaviour(read, written, deleted, output=NO_TEXT, impact=Impact.LISTED)


def _gh(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-R -d -f -t -b --repo --desc --filename --title --body")
    words = [word.text for word in line.operands[:2]]
    if words[1:] in (["checkout"], ["clone"], ["download"], ["merge"], ["sync"]):
        return Behaviour(impact=Impact.UNKNOWN)
    return _fetching(line.operands[2:] if words == ["gist", "create"] else [], [])


PROGRAMS: ProgramTable = {
    "curl": _curl,
    "wget aria2c": _wget,
    "http https xh": _httpie,
    "scp rsync": _remote_copy,
    "gh": _gh,
    "nc ncat netcat socat lynx fetch": lambda _: _fetching([], []),
}
