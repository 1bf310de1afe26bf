"""One night of a mapping into the table t."""


def night(bench, keys, content=None, status="done", file="in.csv", name="m"):
    """Loads the file into t, and returns the step's error."""
    if content is not None:
        bench.write(file, content)
    source = "" if "from:" in keys else f"from: {{file: {file}}}, "
    bench.write(f"scenarios/{name}.yaml", f"mapping: {{{source}into: t, {keys}}}\n")
    step = bench.project.run(name, fresh=True).step(name)
    assert step.status == status, step.error
    return step.error
