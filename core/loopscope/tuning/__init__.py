"""The search for faster schedules: spaces, a cost model, and the machines that time candidates."""
