"""Replacing a dataset's numeric columns in place, which LeRobot's own tools cannot do."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from lerobot.datasets.compute_stats import get_feature_stats
from lerobot.datasets.io_utils import write_info, write_stats, write_table_one_row_group_per_episode

from . import keys


def replace_columns(meta: Any, columns: dict[str, np.ndarray], names: list[str]) -> None:
    """Give each column new values (frames, values) and `names`, with statistics for the whole and for each episode."""
    for path in meta.root.glob("data/*/*.parquet"):
        table = pq.read_table(path)
        rows = table[keys.FRAME].to_numpy()
        table = _replaced(table, {key: values[rows].tolist() for key, values in columns.items()})
        write_table_one_row_group_per_episode(table, path)
    for path in meta.root.glob("meta/episodes/*/*.parquet"):
        table = pq.read_table(path)
        spans = list(map(slice, table["dataset_from_index"].to_pylist(), table["dataset_to_index"].to_pylist()))
        for key, values in columns.items():
            stats = [_stats(values[span]) for span in spans]
            table = _replaced(table, {f"stats/{key}/{name}": [s[name].tolist() for s in stats] for name in stats[0]})
        pq.write_table(table, path)
    for key, values in columns.items():
        meta.features[key]["names"], meta.stats[key] = names, _stats(values)
    write_info(meta.info, meta.root)
    write_stats(meta.stats, meta.root)


def _stats(values: np.ndarray) -> dict[str, np.ndarray]:
    return get_feature_stats(values, axis=0, keepdims=False)


def _replaced(table: pa.Table, columns: dict[str, list]) -> pa.Table:
    for name in columns.keys() & set(table.column_names):
        field = table.field(name)
        table = table.set_column(table.column_names.index(name), field, pa.array(columns[name], field.type))
    return table
