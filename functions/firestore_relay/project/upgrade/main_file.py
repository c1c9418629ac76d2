"""Adds this release's new functions to a main.py that the user has edited."""

import ast
import io
import re

from firestore_relay.core.errors import SettingsError
from firestore_relay.project.record import Record


def upgraded_main(content: bytes, new: bytes, record: Record | None) -> tuple[bytes, list[str]]:
    """Returns the file's new content, and a note on each function that it lacked.

    `record` is that of the codebase's release. Raises SettingsError if the file cannot be carried over.
    """
    original, edited = _parsed(content)
    instance = _instance_name(edited)
    template = new.decode().splitlines()
    functions = [node for node in ast.parse(new).body if isinstance(node, ast.FunctionDef)]
    # Without a record, no function counts as new.
    known = (record and record.functions) or [function.name for function in functions]
    used = {node.attr for node in ast.walk(edited) if isinstance(node, ast.Attribute)}

    text, notes = original, []
    for function in functions:
        name, decorator = function.name, function.decorator_list[0]
        if any(node.attr in used for node in ast.walk(decorator) if isinstance(node, ast.Attribute)):
            continue
        lines = "\n".join(template[decorator.lineno - 1 : function.end_lineno])
        code = re.sub(r"\brelay(?=\.)", instance, lines)
        if "Event" not in _bound_names(edited):  # Python evaluates an annotation when it defines a function.
            code = code.replace(": Event)", ")")
        # A function that the user removed may grant access, so it does not come back unasked.
        if name in known or name in _bound_names(edited):
            notes.append(f"main.py lacks {name}, so that is never deployed. To have it, add:\n\n{code}")
        else:
            text = f"{text.rstrip()}\n\n\n{code}\n"
            notes.append(f"main.py gains {name}, which is deployed only if your params turn it on.")
    if text == original:
        return content, notes
    return text.replace("\n", "\r\n" if b"\r\n" in content else "\n").encode(), notes


def _parsed(content: bytes) -> tuple[str, ast.Module]:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig").read()
        return text, ast.parse(text)
    except SyntaxError as error:
        cause = f"has an error in line {error.lineno}: {error.msg}. Correct it"
    except ValueError:
        cause = "is not UTF-8. Save it as UTF-8"
    raise SettingsError(f"Nothing was changed, because main.py {cause}, and upgrade again.")


def _instance_name(main: ast.Module) -> str:
    """Returns the name of the file's Functions()."""
    for statement in main.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=called))
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.Call(func=called))
            ) if ast.unparse(called) in ("Functions", "firestore_relay.Functions"):
                return name
    raise SettingsError(
        "Nothing was changed, because main.py has edits, and no line such as `relay = Functions()`. If it is "
        "from 0.1.0 or 0.2.0, install firestore-relay 0.3.0 and run its `upgrade`, which converts it. Then "
        "upgrade to this release."
    )


def _bound_names(main: ast.Module) -> set[str]:
    """Returns the names that the file assigns, imports or defines, at any depth."""
    names = set()
    for node in ast.walk(main):
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                names.add(name)
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name)
    return names
