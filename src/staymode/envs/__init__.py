"""True simulators. Importing this module registers them with Gymnasium as `staymode/NAME-v0`."""

import gymnasium as gym

from staymode.envs.base import Flights, Ints, ModalEnv, Policy
from staymode.envs.random_rooms import random_problem, random_room
from staymode.envs.rooms import Air, Room, box, ellipse, inside, room1, room2, three_mode_room
from staymode.envs.vehicles import Car, LinearSystem, Quadcopter

ENTRY_POINTS = {
    "Room1": "room1",
    "Room2": "room2",
    "RandomRoom": "random_room",
    "ThreeModeRoom": "three_mode_room",
    "Quadcopter": "Quadcopter",
    "Car": "Car",
    "LinearSystem": "LinearSystem",
}

for _name, _entry in ENTRY_POINTS.items():
    gym.register(f"staymode/{_name}-v0", f"staymode.envs:{_entry}")

__all__ = [
    "ENTRY_POINTS",
    "Air",
    "Car",
    "Flights",
    "Ints",
    "LinearSystem",
    "ModalEnv",
    "Policy",
    "Quadcopter",
    "Room",
    "box",
    "ellipse",
    "inside",
    "random_problem",
    "random_room",
    "room1",
    "room2",
    "three_mode_room",
]
