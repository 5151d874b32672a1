"""Programs that pack and unpack. What an archive holds is unknown, so only its folder is listed."""

import re

from hdsl.lang.shell.options import sort_arguments
from hdsl.lang.shell.programs.behaviour import Behaviour, Impact, ProgramCall, ProgramTable
from hdsl.lang.shell.words import HERE, ShellWord, inside, with_contents

_SUFFIXES = {"gzip": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}


def _tar(call: ProgramCall) -> Behaviour:
    args = list(call.args)
    if args and re.fullmatch(r"[A-Za-z]+", letters := args[0].text):  # As in `tar cfz`.
        args[0] = ShellWord("-" + "".join(sorted(letters, key=lambda letter: letter == "f")))
    line = sort_arguments(args, "-f -C -T -X -I --file --directory --exclude --strip-components")
    archive, folder = line.values("-f --file"), (line.values("-C --directory") or [HERE])[-1]
    if line.has("-x --extract") and not line.has("-O --to-stdout"):
        return Behaviour(archive, [folder], impact=Impact.UNKNOWN)
    if not line.has("-c -r -u --create --append --update"):
        return Behaviour(archive)
    packed = with_contents(inside(folder, path) for path in line.operands)
    return Behaviour(packed, archive, packed if line.has("--remove-files") else ())


def _zip(call: ProgramCall) -> Behaviour:
    texts = [word.text for word in call.args]
    end = next((n for n, text in enumerate(texts) if text in ("-x", "--exclude")), len(texts))
    line = sort_arguments(call.args[:end], "-P")
    operands = line.operands[1:] if call.name.startswith("7z") else line.operands
    if call.name.startswith("7z") and line.subcommand not in ("a", "u"):
        return Behaviour(operands[:1], [HERE], impact=Impact.UNKNOWN)
    packed = with_contents(operands[1:])
    return Behaviour(packed, operands[:1], packed if line.has("-m --move") else ())


def _unzip(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-d -P")
    if line.has("-l -p -t -v"):
        return Behaviour(line.operands[:1])
    return Behaviour(line.operands[:1], line.values("-d") or [HERE], impact=Impact.UNKNOWN)


def _compress(call: ProgramCall) -> Behaviour:
    line = sort_arguments(call.args, "-S -T")
    if line.has("-c -l -t --stdout --list --test"):
        return Behaviour(line.operands)
    if call.name in _SUFFIXES and not line.has("-d --decompress"):
        written = [file.with_text(file.text + _SUFFIXES[call.name]) for file in line.operands]
    else:
        written = [file.with_text(re.sub(r"\.\w+$", "", file.text)) for file in line.operands]
    keeps = line.has("-k --keep") or call.name == "zstd"
    return Behaviour(line.operands, written, () if keeps else line.operands)


PROGRAMS: ProgramTable = {
    "tar gtar bsdtar": _tar,
    "zip 7z 7za": _zip,
    "unzip": _unzip,
    "gzip bzip2 xz zstd gunzip bunzip2 unxz": _compress,
}
