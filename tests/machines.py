"""Descriptions of CPUs with 4, 8 and 16 lanes, for tests of what Loopscope decides and counts there."""

import loopscope as ls
from loopscope.targets import Hardware

CPUS = [
    Hardware("sse", "sse", 16, 16, 256 << 10),
    Hardware("neon", "neon", 16, 32, 4 << 20),
    Hardware("avx2", "avx2", 32, 16, 512 << 10),
    Hardware("avx512", "avx512", 64, 32, 2 << 20),
]


def target_of(cpu, threads=1):
    return ls.Target("cpu", threads, _remote=cpu)
