"""Reading a separate table of metadata."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from ppl_hdp.data.options import Options
from ppl_hdp.data.tables import names
from ppl_hdp.data.tables.sources import read_table


def read_metadata(source: Any, encoding: str) -> pd.DataFrame:
    """From a file of any kind that holds a table, or from anything that makes a DataFrame."""
    if not isinstance(source, str | os.PathLike):
        return pd.DataFrame(source)
    table = read_table(Path(source).expanduser(), Options(encoding=encoding))
    frame = table.to_frame(range(len(table.names)))
    for index, name in enumerate(table.names):
        if names.is_row_label(name) and frame.dtypes.iloc[index].kind in "fM":
            frame.isetitem(index, table.get_texts(index))  # ids such as 1.10 must stay as written
    if not table.names[0]:
        frame = frame.iloc[:, 1:].set_axis(pd.Index(table.get_labels(0).to_numpy()))  # written, so explicit
    frame.attrs["notes"] = [f"{table.source}: {note}" for note in table.notes]
    return frame
