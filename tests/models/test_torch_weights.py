import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

import composite_jax as cj
from composite_jax.models.pretrained.torch_weights import classifier_patterns, torch_name
from tests.support import golden


@pytest.mark.parametrize("name", ["pointmlp_elite", "pointmlp", "dgcnn", "riconvpp", "pointbert", "pointgpt_s"])
def test_outputs_match_the_authors_network(reference, name):
    meta, arrays, state = golden(reference, name)
    module, variables = cj.from_torch(name, state)
    outputs = jax.jit(module.apply)(variables, arrays["points"], arrays["normals"])
    (embedding,) = outputs.embeddings.values()
    np.testing.assert_allclose(outputs.logits, arrays["logits"], rtol=0, atol=meta["tolerance"]["logits"])
    np.testing.assert_allclose(embedding, arrays["embedding"], rtol=0, atol=meta["tolerance"]["other"])


@pytest.mark.parametrize("name", ["pointmlp_elite", "dgcnn"])
def test_training_loss_and_gradients_match_the_authors_network(reference, name):
    meta, arrays, state = golden(reference, name)
    module, variables = cj.from_torch(name, state)
    module = module.clone(head=module.head.clone(dropout=0.0))

    def objective(params, points):
        outputs, _ = module.apply(variables | {"params": params}, points, train=True, mutable=["batch_stats"])
        return optax.softmax_cross_entropy_with_integer_labels(outputs.logits, arrays["labels"]).mean(), outputs.logits

    (loss, logits), gradients = jax.jit(jax.value_and_grad(objective, has_aux=True))(
        variables["params"], arrays["points"]
    )
    np.testing.assert_allclose(logits, arrays["train_logits"], rtol=0, atol=meta["tolerance"]["other"])
    np.testing.assert_allclose(loss, arrays["train_loss"], rtol=0, atol=meta["tolerance"]["other"])
    patterns = classifier_patterns(name)
    norms = {torch_name(path, patterns): np.linalg.norm(g) for path, g in flatten_dict(gradients).items()}
    np.testing.assert_allclose([norms[n] for n in meta["grad_names"]], arrays["train_grad_norms"], rtol=1e-2, atol=1e-4)


def test_tensors_that_do_not_fit_are_named(reference):
    state = golden(reference, "pointmlp_elite")[2]
    del state["embedding.net.0.weight"]
    state |= {"stray": np.zeros(1), "classifier.0.weight": np.zeros((256, 512))}
    with pytest.raises(cj.InputError, match=r"missing \(embedding.net.0.weight.*\(stray.*shape \(classifier.0.weight"):
        cj.from_torch("pointmlp_elite", state)
