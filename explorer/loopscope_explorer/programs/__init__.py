"""Well-known programs that need scans, ragged axes or scatters, for the gallery, the lessons and the benchmarks."""
