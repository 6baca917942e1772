"""The options of commands that spread their work. `flightrt.cluster.connect` takes both."""

from typing import Annotated

from typer import Option

ClusterAddress = Annotated[
    str | None,
    Option(
        "--cluster",
        metavar="ADDRESS",
        help="A running cluster: dask://HOST:PORT, ray://HOST:PORT, or ray://auto on a Ray node.  "
        "[default: this machine's cores]",
    ),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", help="Run at most N at once.  [default: one a core]")]
