"""A posterior as a report, as a notebook display and as single plots."""
