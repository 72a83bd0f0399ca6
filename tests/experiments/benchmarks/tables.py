"""Reading the tables that the benchmarks print."""


def printed_rows(output):
    """The rows of all tables, each as its cells by column."""
    rows = []
    for block in output.split("\n\n"):
        if block.startswith("|"):
            header, _, *body = (
                [cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()
            )
            rows += [dict(zip(header, cells, strict=True)) for cells in body]
    return rows
