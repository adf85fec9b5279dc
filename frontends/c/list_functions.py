"""Prints docs/c-api-functions.md: what the library exports, and what else TensorFlow declares.

Usage: python frontends/c/list_functions.py PREFIX, with a Python that has TensorFlow. It fails if
the library installed at PREFIX and its headers disagree.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

# A plugin defines these, for the library to call.
ENTRY_POINTS = {"SE_InitPlugin", "TF_InitGraph", "TF_InitKernel", "TF_InitPlugin"}
# A plugin can call these, but a program cannot link to them.
FOR_PLUGINS = {"TF_DVLog", "TF_Log", "TF_VLog"}

INTRODUCTION = """\
# Functions of the C API

What [libtensorflow](c-api.md) exports, by header, and the functions in TensorFlow 2.21's header of
the same name that it does not. Those of `logging.h` are for plugins only.
`frontends/c/list_functions.py` writes this page.
"""


def declared(header: Path) -> set[str]:
    """The functions that a header declares and does not define."""
    text = re.sub(r"//.*|/\*[\s\S]*?\*/|^\s*#(.*\\\n)*.*", "", header.read_text(), flags=re.M)
    name = r"(?:TFE?|SE|Tenon)_\w*[a-z]\w*"
    found = re.findall(rf"^[\w *]*?[\s*]({name})\s*\((?!\*)[^;{{]*\)\s*;", text, flags=re.M)
    calls = re.findall(r"\breturn (\w+)", text)
    defined = re.findall(r"(\w+)\s*\([^;{()]*\)\s*\{", text)
    return set(found) - set(defined) - set(calls) - ENTRY_POINTS


def exported(library: Path) -> set[str]:
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", library], text=True)
    return set(re.findall(r" T ((?:TFE?|Tenon)_\w+)", symbols))


def listing(names: set[str]) -> str:
    return " ".join(f"`{name}`" for name in sorted(names))


def main(prefix: Path) -> None:
    package = importlib.util.find_spec("tensorflow")
    if package is None or package.origin is None:
        sys.exit("this Python has no TensorFlow, whose headers are compared with ours")
    theirs, ours = Path(package.origin).with_name("include"), prefix / "include"
    headers = {path.relative_to(ours): declared(path) for path in sorted(ours.rglob("*.h"))}
    exports = exported(prefix / "lib/libtensorflow.so") | FOR_PLUGINS
    if odd := exports ^ set().union(*headers.values()):
        sys.exit(f"declared or exported, but not both: {listing(odd)}")

    print(INTRODUCTION)
    print("| Header | Count | Exported | Not exported |\n|---|--:|---|---|")
    for header, names in headers.items():
        absent = declared(theirs / header) - exports if (theirs / header).exists() else set()
        if names:
            print(f"| `{header}` | {len(names)} | {listing(names)} | {listing(absent)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
