"""Write the files of format version 1 that every later release must open, and what they predict.

    python tests/storage/make_version1.py

Once version 1 is released, never run this again: if a test of these files fails, mend the reader.
"""

import json
from pathlib import Path

import staymode as sm
from staymode.envs import room1

FOLDER = Path(__file__).parent / "version1"


def main():
    room = room1()
    schema = sm.Schema(room.state_names, room.control_names, dt=room.dt)
    data = sm.Transitions(*room.sample(300), schema=schema)
    model = sm.fit(data, 2, resolution=1.2, experts=sm.ExpertPrior(inducing=4), gate=sm.GatePrior(inducing=32))
    plan = sm.plan(model, room.start, {"y": 2.0}, feedback=True)
    states, controls, next_states = room.sample(12, seed=1)
    prediction = model.predict(states, controls)
    recorded = {
        "states": states,
        "controls": controls,
        "next_states": next_states,
        "mode_probabilities": prediction.mode_probabilities,
        "mean": prediction.mean,
        "variance": prediction.variance,
        "log_density": model.log_density(sm.Transitions(states, controls, next_states)),
        "plan_controls": plan.controls,
        "plan_gains": plan.gains,
    }
    FOLDER.mkdir(exist_ok=True)
    sm.save(model, FOLDER / "model.npz")
    sm.save(plan, FOLDER / "plan.npz")
    (FOLDER / "recorded.json").write_text(json.dumps({k: v.tolist() for k, v in recorded.items()}) + "\n")


if __name__ == "__main__":
    main()
