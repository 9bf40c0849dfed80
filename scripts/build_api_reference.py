"""Write docs/api-reference.md from the signatures and docstrings of the public names.

It reads the source without importing it, so the page is the same under every version of Python and its libraries.
"""

import ast
import itertools
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE, PAGE = ROOT / "src/ulimi", ROOT / "docs/api-reference.md"
# Public, though not in `ulimi` itself: each module and name.
OTHER_NAMES = [
    ("server", "run"),
    ("inference.options", "RecognitionOptions"),
    ("inference.stopping", "StoppingRule"),
    ("evaluation.trials", "Trial"),
    ("evaluation.figures", "Figures"),
    ("model.summary", "Adaptation"),
]
# Members that only Ulimi's own packages use.
INTERNAL = {
    *("Model.recognizer", "Model.embedder", "Model.general", "Result.with_notes", "Verdict.with_notes"),
    *("Evaluation.closed_set", "Evaluation.coverage_curve", "Figures.headlines"),
}
WITHOUT_METHODS = {"StoppingRule"}
# Base classes that have a section of their own, which a subclass's section points to.
DESCRIBED_BASES = {"Result"}
INTRODUCTION = """# API reference

`scripts/build_api_reference.py` writes this page from the docstrings. [The Python API](python-api.md) has examples.
"""
LINE_LENGTH = 100

Definitions = dict[str, ast.ClassDef | ast.FunctionDef]


def definitions(module: str) -> Definitions:
    path = PACKAGE.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")
    return {node.name: node for node in ast.parse(source).body if isinstance(node, ast.ClassDef | ast.FunctionDef)}


def signature(name: str, function: ast.FunctionDef) -> str:
    """A code block, with a line for each parameter if one line would be too long."""
    arguments = function.args

    def parameter(argument: ast.arg, default: ast.expr | None = None) -> str:
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    parameters = [each for each in map(parameter, arguments.args, defaults) if each not in ("self", "cls")]
    if arguments.vararg or arguments.kwonlyargs:
        parameters.append(f"*{parameter(arguments.vararg) if arguments.vararg else ''}")
    parameters += map(parameter, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f"**{parameter(arguments.kwarg)}")
    returns = f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    text = f"{name}({', '.join(parameters)}){returns}"
    if len(text) > LINE_LENGTH:
        text = "\n".join([f"{name}(", *(f"    {each}," for each in parameters), f"){returns}"])
    return f"```text\n{text}\n```"


def members(kind: ast.ClassDef, module: Definitions) -> list[ast.stmt]:
    """The statements of a class, after those of its base classes in the same module that have no section."""
    bases = [module[name] for name in map(ast.unparse, kind.bases) if name in module.keys() - DESCRIBED_BASES]
    return [statement for base in bases for statement in members(base, module)] + [ast.Pass(), *kind.body]


def attributes(statements: list[ast.stmt]) -> Iterator[str]:
    """A list item for each public field and property."""
    for statement, following in itertools.pairwise([*statements, ast.Pass()]):
        if isinstance(statement, ast.AnnAssign):
            declaration = ast.unparse(statement).partition(" = field(")[0]
            about = ast.get_docstring(ast.Module([following], []))
        elif is_property(statement):
            declaration, about = f"{statement.name}: {ast.unparse(statement.returns)}", ast.get_docstring(statement)
        else:
            continue
        if not declaration.startswith("_"):
            yield f"- `{declaration}`" + (f": {' '.join(about.split())}" if about else "")


def is_property(statement: ast.stmt) -> bool:
    decorators = map(ast.unparse, getattr(statement, "decorator_list", []))
    return any(decorator.endswith("property") for decorator in decorators)


def describe(qualified_name: str, node: ast.ClassDef | ast.FunctionDef, module: Definitions) -> Iterator[str | None]:
    """The paragraphs about one public name."""
    yield f"## `{qualified_name}`"
    if isinstance(node, ast.FunctionDef):
        yield from (signature(node.name, node), ast.get_docstring(node))
        return
    statements = members(node, module)
    properties = {each.name for each in statements if is_property(each)}
    methods = {each.name: each for each in statements if isinstance(each, ast.FunctionDef)}
    if "__init__" in methods:
        yield signature(node.name, methods["__init__"])
    yield ast.get_docstring(node)
    for base in DESCRIBED_BASES.intersection(map(ast.unparse, node.bases)):
        yield f"It has all that a `{base}` has, and these:"
    yield "\n".join(attributes(statements))
    for name, method in methods.items():
        is_internal = name.startswith("_") or f"{node.name}.{name}" in INTERNAL or node.name in WITHOUT_METHODS
        if not is_internal and name not in properties:
            yield from (f"### `{node.name}.{name}`", signature(name, method), ast.get_docstring(method))


def reference() -> str:
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text("utf-8"))
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    names = sorted((f"ulimi.{alias.name}", node.module, alias.name) for node in imports for alias in node.names)
    names.sort(key=lambda entry: entry[2][0].isupper())  # functions before classes
    names += [(f"ulimi.{module}.{name}", module, name) for module, name in OTHER_NAMES]
    paragraphs = [INTRODUCTION.strip()]
    for qualified_name, module, name in names:
        found = definitions(module)
        paragraphs += filter(None, describe(qualified_name, found[name], found))
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
