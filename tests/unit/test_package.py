"""Rules for the package as a whole that neither ruff nor import-linter can hold."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other():
    """import-linter compares siblings, and so misses a circle through a folder's __init__.py."""
    graph = grimp.build_graph("firestore_relay", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) - {module} for module in graph.modules}
    del imports["firestore_relay"]  # It imports its public names only when they are asked for.

    assert len(list(TopologicalSorter(imports).static_order())) > 200  # A circle raises, and is named.
