"""The classifiers on the gate's features: fitted by scikit-learn, and exported through torch."""

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler


def sequence_head() -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=500))


def brain_head(seed: int) -> Pipeline:
    """A hidden layer, since a linear probe lets more wrong uploads through."""
    perceptron = MLPClassifier(
        (128,), alpha=0.5, learning_rate_init=3e-4, tol=0.01, n_iter_no_change=2, random_state=seed
    )
    return make_pipeline(StandardScaler(), perceptron)


def as_module(head: Pipeline) -> torch.nn.Sequential:
    """The head's logits, with its scaler folded into the first layer."""
    scaler, classifier = head
    if isinstance(classifier, MLPClassifier):
        (first, bias), *later = zip(classifier.coefs_, classifier.intercepts_, strict=True)
    else:
        first, bias, later = classifier.coef_.T, classifier.intercept_, []
    first = first / scaler.scale_[:, None]
    module = torch.nn.Sequential(_linear(first, bias - scaler.mean_ @ first))
    for layer in later:
        module.extend([torch.nn.ReLU(), _linear(*layer)])
    return module


def _linear(weights: NDArray[np.floating], bias: NDArray[np.floating]) -> torch.nn.Linear:
    layer = torch.nn.Linear(*weights.shape)
    layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
    return layer
