"""The time and memory of every feature, and the peers', in one run. The peers need the bench extra.

    python benchmarks/speed.py [--seed N] [PART ...]

Inputs are drawn from a fresh seed. Linux and macOS only.
"""

import argparse
import secrets

from common import in_new_process

PARTS = {
    "features": "grid",
    "scale": "grid",
    "horizons": "grid",
    "systems": "grid",
    "vehicles": "grid",
    "release": "grid",
    "reading": "reading",
    "formats": "formats",
    "fit_peers": "fit_peers",
    "gp_peers": "gp_peers",
    "mpc_peer": "mpc_peer",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="to repeat a run")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    print(f"Seed {arguments.seed}", flush=True)
    for part in arguments.parts or PARTS:
        in_new_process(f"timings.{PARTS[part]}:{part}", arguments.seed)


if __name__ == "__main__":
    main()
