"""Scores a run that uses real size on a pack's shapes in other units, and by form alone.

python -m experiments.wrong_units WORKDIR test.npz
"""

import argparse

import numpy as np

import composite_jax as cj
from composite_jax.answers.sizes import Sizes
from composite_jax.inference.predictor import Predictor
from experiments import measuring


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workdir")
    parser.add_argument("pack")
    args = parser.parse_args()

    model, pack = cj.load(args.workdir), dict(np.load(args.pack))

    def accuracy(model: Predictor, factor: float) -> float:
        answers = np.array(model.class_names)[model.predict(factor * pack["points"].astype(float)).argmax(1)]
        return float(np.mean(answers == pack["class_names"][pack["labels"]]))

    head = model.weights.any_pose._replace(sizes=Sizes.unused(len(model.class_names)))
    by_form = Predictor(model.network, model.weights._replace(any_pose=head), model.info)
    scaled = {f"times {factor}": accuracy(model, factor) for factor in (1, 2.54, 10, 25.4, 1000)}
    measuring.show(scaled | {"by form alone": accuracy(by_form, 1)})


if __name__ == "__main__":
    main()
