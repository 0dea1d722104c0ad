"""A search that can be watched and stopped, and the machines that it may run on.

A `Tuner` is `ls.tune` in two parts, so that its result can be read while it runs, a `Row` for each trial. `Following`
is an event that also counts as set when another one is. `connect` reaches a Dask scheduler, and a `Cluster` times
kernels on its workers. No step takes a factor above `LARGEST_FACTOR`.
"""

from ..runtime.deadline import Following as Following
from ..steps.support.fields import Factor
from ..tuning.cluster import Cluster as Cluster
from ..tuning.cluster import connect as connect
from ..tuning.tuner import Row as Row
from ..tuning.tuner import Tuner as Tuner

LARGEST_FACTOR = Factor().most
