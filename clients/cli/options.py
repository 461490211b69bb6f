"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Server = Annotated[
    str | None,
    Option(
        envvar="BATTLESHIP_SERVER",
        metavar="HOST:PORT",
        help="Default: 127.0.0.1:50051 if your server runs there, else a private server.",
    ),
]
SessionName = Annotated[str, Argument(metavar="SESSION", help="A session's id or name.")]
Budget = Annotated[int | None, Option(min=0, metavar="N", help="Stop after this many answers.")]
Left = Annotated[Path, Argument(help="A CSV, TSV, xlsx, Parquet, JSON Lines or Ditto file.")]
Right = Annotated[
    list[Path] | None,
    Argument(help="The files to link it with. Without one, LEFT is deduplicated."),
]
IdColumn = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN",
        help="The id column. Repeat it per file if they differ. Default: id, or row numbers.",
    ),
]
Pairs = Annotated[Path | None, Option(help="Candidates (left_id, right_id) to replace blocking.")]
Labels = Annotated[Path | None, Option(help="Existing labels (left_id, right_id, label).")]
Show = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="A column that labelers see and the model ignores."),
]
Hide = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column hidden from labelers and the model.")
]
Settings = Annotated[Path | None, Option(help="A TOML file of session settings.")]
DecisionFile = Annotated[
    Path | None, Option(help="A TOML file whose [decision] overrides the session's.")
]
FromModel = Annotated[
    Path | None, Option(help="A file from export-model, whose weights and settings to start from.")
]
ModelVersion = Annotated[
    int | None, Option(metavar="N", help="Default: the serving version, or else the newest.")
]
Seed = Annotated[int, Option(min=0, help="The same data, labels and seed give the same result.")]
Encoding = Annotated[
    str | None, Option(help="The files' encoding, if not UTF-8, UTF-16 or cp1252.")
]
Labeler = Annotated[
    str | None,
    Option(envvar="BATTLESHIP_LABELER", help="Your name. Each labeler has one vote per pair."),
]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", help="A CSV, .parquet or .jsonl file. Default: CSV on standard output."
    ),
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="The minimum match probability, for this command only."),
]
Review = Annotated[
    bool,
    Option("--review", help="Review doubtful labels and clusters."),
]
Web = Annotated[bool, Option("--web", help="Label in a browser. It prints the page's URL.")]
WebPort = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="PORT", help="The page's port. Default: a free one."),
]
Values = Annotated[bool, Option("--values", help="Add the records' values.")]
Records = Annotated[Path, Argument(help="Records, in any format that start reads.")]
TableName = Annotated[
    str | None, Option(metavar="NAME", help="The session's table that they belong to.")
]
