"""Holds the layers of the Python package, by reading its source."""

import ast
import graphlib
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "src/batchbus"
# From the bottom up. A module may import from its own layer and from those before it.
LAYERS = [
    *("_errors", "_os", "_batch", "_protocol", "_cuda", "_client", "_launch"),
    *("_identity", "_produce", "_steps", "_recipe", "_api", "_share"),
    *("huggingface", "ray", "tensorsocket", "__main__", "__init__"),
]
MODULES = {
    ".".join(("batchbus", *path.relative_to(PACKAGE).with_suffix("").parts)): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(nodes):
    """Yield the full name of each module that those statements import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "write imports in full"
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                yield member if member in MODULES else node.module


def own_imports(module):
    """Imports inside functions and under TYPE_CHECKING count too."""
    names = imported_by(ast.walk(MODULES[module]))
    own = (name for name in names if name.partition(".")[0] == "batchbus")
    return {name if name in MODULES else f"{name}.__init__" for name in own}


def outside_functions(node):
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from outside_functions(child)


def layer_of(module):
    return module.split(".")[1]


def test_every_module_is_in_a_layer():
    assert set(map(layer_of, MODULES)) == set(LAYERS)


def test_no_module_imports_from_a_higher_layer():
    upwards = [
        f"{module} imports {other}"
        for module in MODULES
        for other in own_imports(module)
        if LAYERS.index(layer_of(other)) > LAYERS.index(layer_of(module))
    ]
    assert upwards == []


def test_modules_import_each_other_in_no_cycle():
    sorter = graphlib.TopologicalSorter({module: own_imports(module) for module in MODULES})
    assert set(sorter.static_order()) == set(MODULES)


def test_importing_batchbus_needs_only_numpy():
    libraries = {
        name.partition(".")[0]
        for module, tree in MODULES.items()
        if layer_of(module) != "huggingface"  # It subclasses the Trainer.
        for name in imported_by(outside_functions(tree))
    }
    assert libraries - sys.stdlib_module_names == {"batchbus", "numpy"}
