"""The reasons for which a reader leaves something out. Each is a key of `Transitions.dropped`."""

from collections import Counter

Dropped = Counter[str]

MISSING = "rows with a missing value"
TEXT = "rows with text in place of a number"
CUT_SHORT = "rows that were cut short"
ABOVE_HEADER = "rows of numbers above the header"
DAMAGED = "messages that couldn't be read"
OTHER_FILES = "rows of files without the named columns"
NO_TIME = "rows without a time"
STRAY_TIME = "rows with a stray time"
NO_EPISODE = "rows without an episode"
REPEATED = "rows that repeat a time"
INVALID = "rows that the log marks as invalid"
FILTERED = "rows that the filter leaves out"
TOO_SHORT = "rows of runs shorter than a step"
RESETS = "steps across a reset"
GAPS = "steps across a gap in time"
UNCOVERED = "steps outside the time that all streams cover"
