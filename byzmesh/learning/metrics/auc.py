import math
import statistics

from byzmesh.core import Tensor
from byzmesh.learning.metrics import Metric


@Metric("higher", whole_set=True, tasks=("classification", "multilabel"))
def auc(output: Tensor, target: Tensor) -> float:
    """The area under the ROC curve, averaged over the classes or labels, each against the rest.

    A class or label that all samples have, or that none has, is left out.
    """
    import torch
    from sklearn.metrics import roc_auc_score

    if target.ndim == 1:
        output, target = output.double().log_softmax(dim=1), torch.nn.functional.one_hot(target, output.shape[1])
    curves = [(truth, score) for truth, score in zip(target.T, output.T, strict=True) if truth.min() < truth.max()]
    areas = [roc_auc_score(truth.numpy(), score.numpy()) for truth, score in curves]
    return statistics.fmean(areas) if areas else math.nan
