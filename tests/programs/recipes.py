"""Runs the Dags of docs/programs.md from the text that users read."""

import re

from devenv.tools import ROOT


def block(title, language, page="programs"):
    """Return the one code block in that language which the section has."""
    sections = (ROOT / "docs" / f"{page}.md").read_text().split("\n## ")
    (section,) = [text for text in sections if text.startswith(f"{title}\n")]
    (code,) = re.findall(rf"```{language}\n(.*?)```", section, re.DOTALL)
    return code


def start_recipe(site, folder, title, replace=None, **options):
    """Start the one task of the section's Dag, in that bundle. Takes the options of `Site.start`."""
    dag = block(title, "python")
    for old, new in (replace or {}).items():
        assert old in dag
        dag = dag.replace(old, new)
    (folder / "recipe.py").write_text(dag)
    (dag_id,), (task_id,) = re.findall(r'DAG\("(\w+)"', dag), re.findall(r'task_id="(\w+)"', dag)
    where = {"bundle": folder, "dag_rel_path": "recipe.py", "queue": "default"}
    return site.start(None, dag_id=dag_id, task_id=task_id, **where, **options)
