"""Programs that read the files that they are given, and print something of them."""

import re
from collections.abc import Callable, Sequence

from hdsl.lang.shell.options import CommandLine, sort_arguments
from hdsl.lang.shell.paths import resolved
from hdsl.lang.shell.programs.behaviour import Behaviour, Impact, ProgramCall, ProgramTable
from hdsl.lang.shell.programs.inline_code import inline_behaviour
from hdsl.lang.shell.words import (
    ANYTHING,
    HERE,
    SOME_NUMBER,
    ShellWord,
    below,
    joined,
    lines_of,
    uncertain,
    with_contents,
)

_GREP_VALUES = (
    "-e -f -m -A -B -C -d -D --regexp --file --max-count --include --exclude --exclude-dir "
    "--exclude-from --context --after-context --before-context"
)
_RG_VALUES = (
    f"{_GREP_VALUES} -g -t -T -j -M -r -E --glob --iglob --type --type-not --max-depth --replace "
    "--sort --color --ignore-file --ignore --ignore-dir --max-columns --max-filesize"
)
_SED_ADDRESS = r"(?:\d+|\$|/(?:\\.|[^/\\])*/)"
_SED_PRINTING = re.compile(
    rf"(?:[\s;{{}}]|(?:{_SED_ADDRESS}(?:,\+?{_SED_ADDRESS})?!?\s*)?"
    r"(?:[pdq={]|s([/|#,@])(?:\\.|(?!\1)[^\\])*+\1(?:\\.|(?!\1)[^\\])*+\1[gpiI\d]*))*+"
)
"""A script that surely writes no file and runs nothing."""
_AWK_ACTING = re.compile(r"system\s*\(|getline|\bprintf?\b[^;}]{0,200}[>|]")


def _reader(
    valued: str = "", *, skip: int = 0, output: ShellWord = ANYTHING
) -> Callable[[ProgramCall], Behaviour]:
    return lambda call: Behaviour(sort_arguments(call.args, valued).operands[skip:], output=output)


def _input(call: ProgramCall, files: Sequence[ShellWord]) -> ShellWord:
    return joined(map(call.text_of, files)) if files else call.stdin


def _cat(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args)
    return Behaviour(
        line.operands, output=ANYTHING if line.options else _input(call, line.operands)
    )


def _line_filter(valued: str) -> Callable[[ProgramCall], Behaviour]:
    """It prints some of its input's lines."""

    def run(call: ProgramCall) -> Behaviour:
        line = sort_arguments(call.args, valued)
        files, written = line.operands, line.values("-o --output")
        if call.name == "uniq":
            files, written = files[:1], files[1:]
        output = ANYTHING if line.has("-c --bytes --count") else uncertain(_input(call, files))
        return Behaviour(files, written, output=output)

    return run


def _script_and_files(line: CommandLine, options: str) -> tuple[list[ShellWord], list[ShellWord]]:
    """The first operand is the script or the pattern, unless an option gave that."""
    if line.has(f"{options} -f --file"):
        return line.values(options), line.operands
    return line.operands[:1], line.operands[1:]


def _grep(call: ProgramCall) -> Behaviour:
    is_grep = call.name.endswith("grep")
    line = sort_arguments(call.args, _GREP_VALUES if is_grep else _RG_VALUES)
    _, files = _script_and_files(line, "-e --regexp --files")
    is_recursive = line.has("-r -R --recursive") if is_grep else bool(files or not call.stdin.text)
    searched = files
    if is_recursive:
        globs = [g.text for g in line.values("--include -g --glob --iglob") if g.text[:1] != "!"]
        files = files or [HERE]
        searched = [
            below(file, glob.rpartition("/")[2]) for file in files for glob in globs or [""]
        ]
    if line.has("--files"):
        return Behaviour(output=lines_of(searched))
    output = ANYTHING
    if line.has("-l -L --files-with-matches --files-without-match"):
        output = uncertain(lines_of(searched))
    elif not searched and not line.has("-o -n -c -b -H --only-matching"):
        output = uncertain(call.stdin)
    impact = Impact.UNKNOWN if line.has("--pre") else Impact.NONE
    met = (w for w in searched if not call.folders.is_broad(resolved(w.text, call.folder.text)))
    return Behaviour([*files, *met, *line.values("-f --file")], output=output, impact=impact)


def _sed(call: ProgramCall) -> Behaviour:
    # `-i.bak` has its value attached, and on macOS `-i ''` has it apart.
    args = [ShellWord("-i") if a.text.startswith("-i.") else a for a in call.args if a.text]
    line = sort_arguments(args, "-e -f -l --expression --file")
    scripts, files = _script_and_files(line, "-e --expression")
    is_plain = all(_SED_PRINTING.fullmatch(script.text) for script in scripts)
    impact = Impact.NONE if scripts and is_plain and not line.is_doubtful else Impact.UNKNOWN
    return Behaviour(files, files if line.has("-i --in-place") else (), impact=impact)


def _awk(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-F -v -f -i -e --file")
    scripts, operands = _script_and_files(line, "-e")
    files, script = [word for word in operands if not re.match(r"\w+=", word.text)], joined(scripts)
    is_plain = bool(scripts) and script.is_known and not _AWK_ACTING.search(script.text)
    return Behaviour(
        files,
        files if line.has("-i") else (),
        impact=Impact.NONE if is_plain else Impact.UNKNOWN,
        launches=inline_behaviour(script, call).launches,
    )


def _jq(call: ProgramCall) -> Behaviour:
    args, files, pending = [], [], list(call.args)
    while pending:
        word = pending.pop(0)
        if word.text in ("--arg", "--argjson", "--slurpfile", "--rawfile"):
            files += pending[1:2] if word.text.endswith("file") else []
            del pending[:2]
        elif word.text not in ("e", "eval"):
            args.append(word)
    line = sort_arguments(args, "-f -o --indent --from-file")
    inputs = _script_and_files(line, "--from-file")[1]
    if call.name == "yq" and not inputs and not call.stdin.text:
        inputs = line.operands
    return Behaviour([*files, *inputs], inputs if line.has("-i --inplace") else ())


def _diff(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-U -C -I -x -X -W --exclude --label")
    return Behaviour(with_contents(line.operands) if line.has("-r --recursive") else line.operands)


def _converter(call: ProgramCall) -> Behaviour:
    """Its second operand, or `-o`, is where the result goes."""
    line = sort_arguments(call.args, "-l -s -c -g -w -o -f -t --indent")
    return Behaviour(line.operands[:1], [*line.operands[1:], *line.values("-o")])


def _editor(call: ProgramCall) -> Behaviour:
    files = [w for w in sort_arguments(call.args, "-c -u").operands if not w.text.startswith("+")]
    return Behaviour(files, files, impact=Impact.UNKNOWN)


def _openssl(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-in -out -keyout", clusters=False)
    return Behaviour(line.values("-in"), line.values("-out -keyout"), impact=Impact.LISTED)


PROGRAMS: ProgramTable = {
    "cat": _cat,
    "head tail": _line_filter("-n -c -s --lines --bytes --pid"),
    "sort shuf": _line_filter("-k -t -o -S -T --key --output"),
    "uniq": _line_filter("-f -s -w"),
    "tac": _line_filter("-s"),
    "less more most nl rev strings hexdump hd zcat zless bzcat xzcat expand unexpand fmt fold comm "
    "pr md5sum sha1sum sha256sum sha512sum cksum md5": _reader("-w -n"),
    "cut paste column join": _reader("-d -f -c -b --delimiter --fields"),
    "bat batcat od shasum pygmentize": _reader("-l -r -A -t -N -j -a --language --style"),
    "wc": _reader(output=lines_of([SOME_NUMBER])),
    "tr envsubst bc": lambda _: Behaviour(),
    "look": _reader(skip=1),
    "grep egrep fgrep zgrep rg ag ack": _grep,
    "sed gsed": _sed,
    "awk gawk mawk": _awk,
    "jq yq": _jq,
    "diff cmp sdiff colordiff": _diff,
    "xxd base64 base32 iconv json.tool": _converter,
    "vi vim nvim view nano emacs ed ex code": _editor,
    "openssl": _openssl,
}
