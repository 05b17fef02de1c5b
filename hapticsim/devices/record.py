"""What is logged of a device in each tick. These numbers are stored in logs: add to them, but never change one."""

from enum import IntEnum

import numpy as np

MAX_STRINGS = 16
ATTACHED, CLUTCH, GRAB = 1, 2, 4  # the engine's buttons


class State(IntEnum):
    UNCALIBRATED = 0
    RAMPING = 1
    ON = 2
    STOPPED = 3
    FAULT = 4


class Fault(IntEnum):
    NONE = 0
    STALE = 1
    STALL = 2
    STRING = 3
    NOISE = 4
    WORKSPACE = 5
    SPEED = 6
    HEAT = 7
    NOT_FINITE = 8
    UNPLUGGED = 9
    WATCHDOG = 10
    RESTARTED = 11


class Flag(IntEnum):
    """Bits."""

    FRESH = 1  # a new pose was measured
    DAMAGED = 2  # bytes of a reply were thrown away
    REJECTED = 4  # a reply's numbers were not believed
    STALE = 8  # the force is reduced because data is, or lately was, late
    RAMPING = 16  # the force is not yet fully on
    CLIPPED = 32  # the wrench was scaled down to the limits or to what the strings can give
    RATE_LIMITED = 64
    PASSIVITY = 128  # the passivity controller added damping, or turned the force down
    HOT = 256  # a motor's largest tension is lowered
    EDGE = 512  # the force is reduced because the grip is, or lately was, outside the workspace


class Request(IntEnum):
    """Bits: what the user or the link asks for. Those that turn the motors off win."""

    CALIBRATE = 1
    ARM = 2
    RAMP = 4
    STOP = 8
    UNPLUGGED = 16
    WATCHDOG = 32
    RESTARTED = 64


# The inputs are time, sampled, wanted, counts, delay, request, replied and pressed. Given the rig and the rate, the
# other fields follow from the inputs of this and all earlier ticks.
ROW = np.dtype(
    (
        np.record,
        [
            ("time", "<f8"),  # s, the host's clock
            ("sampled", "<f8"),  # when the counts were asked for
            ("wanted", "<f8", (6,)),  # on the hand: the engine's wrench and the effects
            ("delivered", "<f4", (6,)),  # what the rounded commands give at the measured pose
            ("tensions", "<f4", (MAX_STRINGS,)),  # N, as commanded
            ("counts", "<i4", (MAX_STRINGS,)),  # as received
            ("commands", "<i2", (MAX_STRINGS,)),
            ("age", "<f4"),  # s, of the pose
            ("delay", "<f4"),  # s from a motion to a command, as far as the link knows
            ("gain", "<f4"),  # the share of the wanted wrench that ramps and fades let through
            ("flags", "<u2"),
            ("state", "u1"),
            ("fault", "u1"),
            ("request", "u1"),
            ("buttons", "u1"),  # as given to the engine
            ("replied", "u1"),  # bits: 1 the counts are new, 2 bytes were thrown away
            ("pressed", "u1"),  # the device's buttons as received
            ("spare", "<u4"),  # keeps the size a multiple of 8
        ],
    )
)
