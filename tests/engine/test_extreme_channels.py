import statistics

import numpy as np

from netloupe.engine.model.statistics import statistics as summary_of
from netloupe.engine.viewing.survey import Channels


def test_channels_of_extreme_doubles_need_no_wider_type():
    """Windows and Apple's processors have none. Python's `statistics` works in exact fractions."""
    rows = [[1e300, -3e300, 1.7e308, 1.6e308], [0, 0, 1e-300, 3e-300], [1, 2, 3, 5], [1e-300, 0, 1, 1e200]]
    values, channels = np.array(rows), Channels((4, 4), 0)
    for start in (0, 2):
        part = values[:, start : start + 2]
        channels.add((range(4), range(start, start + 2)), part, summary_of(part))
    wanted = [[statistics.mean(map(float, row)), statistics.pstdev(map(float, row))] for row in rows]
    np.testing.assert_allclose(channels.table()[:, 2:4], wanted, rtol=1e-12)
