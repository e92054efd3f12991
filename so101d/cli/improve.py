"""`so101d improve`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from so101d.cli.options import dataset_to_read
from so101d.core.errors import InputError

app = typer.Typer()

Method = Literal[
    "drop-failures", "value-iteration", "policy-iteration", "monte-carlo", "sarsa", "q-learning", "reinforce"
]


@app.command()
def improve(
    policy: Annotated[
        Path, typer.Argument(metavar="POLICY", help="A fitted policy of the kind nearest or vision.")
    ],
    datasets: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATASET...",
            parser=dataset_to_read,
            help="Its demonstrations, its trials or both, with outcomes.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="PATH", help="The file to write.")],
    method: Annotated[
        Method,
        typer.Option(
            metavar="M",
            case_sensitive=False,
            help="From the demonstrations: drop-failures, value-iteration, policy-iteration. "
            "From trials: monte-carlo, sarsa, q-learning, reinforce.",
        ),
    ] = "drop-failures",
    greedy: Annotated[
        bool, typer.Option("--greedy", help="The new policy stops exploring, and takes its best candidate.")
    ] = False,
    task: Annotated[str, typer.Option(metavar="TEXT", help="Which task, if the policy knows several.")] = "",
) -> None:
    """Make a better policy from the outcomes of demonstrations or trials. The old one is not changed.

    Example: so101d improve brick demos --out brick2
    """
    from so101d.files.hub import policy_path
    from so101d.improvement.methods import Improver, report
    from so101d.kinds.policy_file import check_replaceable, write_fitted

    check_replaceable(out)
    policy = policy_path(str(policy))
    improver = Improver(policy, datasets, task)
    if out.exists() and out.samefile(policy):
        raise InputError(f"--out names {policy} itself, which is kept as it is. Give another --out.")
    improved = improver.improve(method, greedy)
    write_fitted(out, improver.whole(improved))
    print(f"Wrote {out}.", *report(improver, method, improved), sep="\n")
