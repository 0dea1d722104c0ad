"""Jupyter runs this before the first cell of a test's notebook. As in other tests, each ratio gets one round."""

from unittest import mock

mock.patch("loopscope.measure.turns._MOST_SECONDS", 0).start()
