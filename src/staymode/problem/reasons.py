"""Why a path can fail to be certified."""

from enum import StrEnum, auto


class Reason(StrEnum):
    """Why a plan or a certificate failed. Each equals its name in lower case, so `plan.reason == "unseen"` works.

    >>> Reason.OUT_OF_REACH == "out_of_reach"
    True
    """

    UNSEEN = auto()
    DISTURBED = auto()
    UNRELIABLE = auto()
    IMPRECISE = auto()
    BOUNDARY = auto()
    OTHER_MODE = auto()
    BLOCKED = auto()
    START_MODE = auto()
    TARGET_MODE = auto()
    OUT_OF_REACH = auto()
    CONTROL_LIMITS = auto()
    STATE_LIMITS = auto()
    RATE_LIMITS = auto()
    OBSTACLE = auto()
    UNSAFE = auto()
    CONSTRAINT = auto()
    WALLED_IN = auto()
    WAYPOINT = auto()
    STEP_RISK = auto()
