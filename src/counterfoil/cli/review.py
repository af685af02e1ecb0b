"""The command that shows a model's samples to people."""

from pathlib import Path
from typing import Annotated

import typer

from counterfoil.cli.display import console

app = typer.Typer()


@app.command()
def review(
    model: Annotated[Path, typer.Argument(help="A model file from `fit`.")],
    file: Annotated[
        Path | None, typer.Option(help="The review to begin or resume.", show_default="a .review beside the model")
    ] = None,
    num_samples: Annotated[
        int | None, typer.Option(metavar="N", help="How many to mark.", show_default="100 rows or 30 statements")
    ] = None,
    export: Annotated[Path | None, typer.Option(help="Write the samples to this CSV file, and serve no page.")] = None,
    marks: Annotated[
        list[Path] | None, typer.Option("--import", help="Take the marks from such a file, and serve no page. Repeats.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="The page's port.", show_default="any free one")] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="The same seed gives the same samples.")] = None,
) -> None:
    """Mark a model's rows or statements as authentic or not, for `fit --review` to learn from."""
    from counterfoil.api.reviews import Review
    from counterfoil.files.write import check_data_outputs

    check_data_outputs([export], [model, file, *(marks or [])])
    opened = Review(model, file, num_samples=num_samples, seed=seed)
    for path in marks or []:
        console.print(f"Took {opened.import_marks(path):,} new or changed marks from {path}")
    if export:
        opened.export_marks(export)
        console.print(f"Wrote {export}")
    if not (export or marks):
        opened.serve(port)
    console.print(str(opened))
    if any(each.accepted + each.rejected for each in opened.rounds):
        console.print(f"To learn from the marks: counterfoil fit DATA --review {opened.path} -o MODEL")
